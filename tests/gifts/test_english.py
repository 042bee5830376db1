"""Requests as people type them. The expected readings are model-labelled."""

# ruff: noqa: E501
import time
from datetime import date
from decimal import Decimal

import pytest

from phasegate.gifts.english.dates import day_meant
from phasegate.gifts.english.request import read

TODAY = date(2026, 12, 16)  # A Wednesday.

# message | relationship | age | budget | interests | things to avoid
REQUESTS = """
for my brother who loves kayaking, under $90 | brother | | 90 | kayaking |
Mum is 71 and gardens every day. Budget 35 pounds. | mum | 71 | 35 | gardening |
smth for my gf, shes into yoga n tea. 40 bucks tops | girlfriend | | 40 | yoga, tea |
My niece is 9 and plays violin, I can spend $30-60 | niece | 9 | 60 | violin |
WATCH FOR MY HUSBAND, BIRTHDAY, UP TO 300 EUR, NO LEATHER | husband | | 300 | watch | leather
Dad's retirement, he adores old maps. No more than seventy five dollars | dad | | 75 | maps |
present for a mate who cycles a lot, 45£ | mate | | 45 | cycling |
my son's into astronomy, budget 1.2k | son | | 1200 | astronomy |
Grandma, 84, likes knitting and crosswords. Around $25 | grandma | 84 | 25 | knitting, crosswords |
something for my sister's cat, 20 quid | sister | | 20 | cat |
Secret Santa, limit 15, he loves Halloween stuff | | | 15 | halloween |
a drone or a camera for my 14 year old, less than $1,200.00 | | 14 | 1200.00 | drone, camera |
She likes baking, hiking and jazz. €49,99 | | | 49.99 | baking, hiking, jazz |
a keen birdwatcher, 60 dollars | | | 60 | birdwatching |
my uncle is a whisky lover, a hundred quid max | uncle | | 100 | whisky |
coffee addict coworker $20 | coworker | | 20 | coffee |
dad likes fishing cooking hiking 50 dollars | dad | | 50 | fishing, cooking, hiking |
my wife loves campng and photgraphy, budjet 200 | wife | | 200 | camping, photography |
brother, 25, gamer, $60 | brother | 25 | 60 | gaming |
8yo boy obsessed with dinosaurs, under 30 | boy | 8 | 30 | dinosaurs |
my daughter turns 16 next week and wants headphones, budget is 120 | daughter | 16 | 120 | headphones |
18 month old nephew, toys, $25 | nephew | 1 | 25 | toys |
for my mom's 60th birthday, she loves orchids, between 50 and 100 dollars | mom | 60 | 100 | orchids |
25th anniversary, wife likes necklaces, two hundred and fifty dollars | wife | | 250 | necklaces |
she's in her 40s and enjoys pottery, ~80 | | 40 | 80 | pottery |
my boss is about 50, loves golf, about 50 dollars | boss | 50 | 50 | golf |
a 55 inch tv for my parents, 2 grand | parent | | 2000 | tv |
he runs 5k every morning, $70 | | | 70 | running |
friend with 2 dogs, 35 usd | friend | | 35 | dogs |
USD 45 for a teacher who reads a lot | teacher | | 45 | reading |
She loves tea but hates coffee. $30 | | | 30 | tea | coffee
he doesn't like sports, he likes books, $40 | | | 40 | books | sports
mom, not really into jewelry, loves plants, 50$ | mom | | 50 | plants | jewelry
anything but socks for dad, he's into grilling, $45 | dad | | 45 | grilling | socks
likes cooking, no knives, pans or aprons. 60 euros | | | 60 | cooking | knives, pans, aprons
she's allergic to nuts and loves chocolate, £15 | | | 15 | chocolate | nuts
my brother doesn't drink, enjoys chess, $35 | brother | | 35 | chess | alcohol
he already has a tent, loves camping, $100 | | | 100 | camping | tent
My wife and I need a gift for our son, who plays drums. $200 | son | | 200 | drums |
my sister's husband is a foodie, budget: 75 | husband | | 75 | food |
mother-in-law, loves scented candles, nothing over $40 | mother in law | | 40 | scented candles |
I don't want to spend more than 65 on my aunt, she collects teapots | aunt | | 65 | teapots |
at least $20 but no more than $50, she likes scarves | | | 50 | scarves |
last year I spent $200, this year 80 max. He likes tools | | | 80 | tools |
looking for a leather wallet for my dad under 60 | dad | | 60 | leather wallet |
a theremin for my cousin, $400 | cousin | | 400 | theremin |
wireless headphones for my teenage son <100 | son | 15 | 100 | wireless headphones |
he's passionate about beekeeping, 55 dollars | | | 55 | beekeeping |
hobbies: sewing, painting. budget: $45. age: 67 | | 67 | 45 | sewing, painting |
My friend Sarah loves to cook and travel. I have 50 to spend | friend | | 50 | cooking, travel |
christmas present for my nan who likes flowers, a tenner | nan | | 10 | flowers |
christmas ornaments for my neighbor, $20 | neighbor | | 20 | christmas ornaments |
my dog-loving roommate, 25 bucks | roommate | | 25 | dog |
he's a big fan of board games, 30 to 40 dollars | | | 40 | board games |
husband, 45, outdoorsy, 150 | husband | 45 | 150 | outdoors |
1.500 € for my partner, she plays piano | partner | | 1500 | piano |
Rs 2,000 for my father, he likes cricket | father | | 2000 | cricket |
colleague who likes mountain biking, C$80 | colleague | | 80 | mountain biking |
she enjoys watching movies and listening to music, $30ish | | | 30 | movies, audio |
my grandson (12) is crazy about lego, 40 or less | grandson | 12 | 40 | lego |
I want to surprise my wife, she likes perfume, a couple hundred dollars | wife | | 200 | perfume |
need a coffee table for my brother's new flat, $300 | brother | | 300 | coffee table |
dad is 62 - $80 - fishing | dad | 62 | 80 | fishing |
sister is 30 $50 loves yoga | sister | 30 | 50 | yoga |
kids between 8 and 10 years old, puzzles, $20 each | kid | 8 | 20 | puzzles |
I'm 17 and need something for my mum, she likes baking, £12.50 | mum | | 12.50 | baking |
gift for an avid reader, twenty-five dollars | | | 25 | reading |
My dad has been fishing for 30 years. $55 | dad | | 55 | fishing |
she is a photographer, size 8, 90 dollars | | | 90 | photography |
a thoughtful gift for my aunt Susan, $30 | aunt | | 30 | |
$40 for a colleague who is retiring next month | colleague | | 40 | |
I need something nice for my teacher, she's really kind. 25 dollars | teacher | | 25 | |
no idea what he likes, $50 | | | 50 | |
Shopping for my nephew, budget 30 | nephew | | 30 | |
my grandfather is 90 and likes jazz | grandfather | 90 | | jazz |
my 35-year-old brother moved house in 2023 | brother | 35 | | |
3 gift ideas for a 10 year old who likes space | | 10 | | space |
my friend has 3 kids and likes wine | friend | | | wine |
dad, likes golf, 62 | dad | | | golf |
her birthday is on 3 Jan, she loves skiing | | | | skiing |
he turns 40 in 2 weeks, into cycling | | 40 | | cycling |
wants a ps5 | | | | ps5 |
money is no object, she loves handbags | | | | handbags |
hello there | | | | |
can you help me find a present? | | | | |
asdf qwerty | | | | |
Looking for a birthday gift for my 7-year-old daughter who is really into unicorns and drawing. Budget is around $35. | daughter | 7 | 35 | unicorns, drawing |
my best mate just got into fly fishing, can go up to 90 quid | mate | | 90 | fly fishing |
Hi! I need a housewarming present for a couple who love hosting dinner parties. $60 or so. | couple | | 60 | hosting dinner parties |
wife. candles. 30 bucks. | wife | | 30 | candles |
What can I get my father-in-law? He spends all his time in the garden. Up to 45 euros | father in law | | 45 | gardening |
sth for my lil bro hes 13 n luvs skateboarding, got like 40 dollars | bro | 13 | 40 | skateboarding |
My mother doesn't cook but she enjoys flowers. Keep it below $55 please | mother | | 55 | flowers | cooking
Could you suggest something for a retired engineer who tinkers with electronics? I'd rather not exceed 120. | | | 120 | diy, electronics |
GRANDSON 10 YRS LIKES DRUMS 100 DOLLARS | grandson | 10 | 100 | drums |
boyfriend's always out on his kayak, 200 max | boyfriend | | 200 | kayak |
Need a pair of boots for my sister, size 7, under $150 | sister | | 150 | boots |
she's a home baker & tea drinker. $28 | | | 28 | baking, tea |
Valentine's gift for my girlfriend, she wants a bracelet, nothing gold, 80 dollars | girlfriend | | 80 | bracelet | gold
I've got forty bucks and a brother who can't stop playing the piano | brother | | 40 | piano |
aunt likes cushions/throws, <= 45 USD | aunt | | 45 | cushions, throws |
new puppy owner, 25$ limit | | | 25 | dog |
my dad needs a new drill. dont wanna pay more than $90 | dad | | 90 | drill |
A friend of mine is moving into a new flat and needs kitchen stuff. $50ish | friend | | 50 | kitchen |
for a 5 year old, no more than twenty dollars, loves easter bunnies | | 5 | 20 | easter bunnies |
Something for my manager. Budget: 30. I don't know much about her. | manager | | 30 | |
my daughter is getting married in June, I can spend 500 | daughter | | 500 | |
Gift for 2 colleagues, they both like coffee, 15 each | colleague | | 15 | coffee |
He's 45, a lawyer, and has everything. $100 | | 45 | 100 | |
son-in-law enjoys grilling and craft beer but not wine, budget of one hundred twenty | son in law | | 120 | grilling, craft beer | wine
my nephew's learning the saxophone, price range 200-400 | nephew | | 400 | saxophone |
sunglasses for him, under a hundred | | | 100 | sunglasses |
my sister can't live without her headphones, hers broke. 75 dollars | sister | | 75 | headphones |
Grandma (91) loves her cat and old films; £20 | grandma | 91 | 20 | cat, films |
anniversary gift, husband is mad about watches, up to 1k | husband | | 1000 | watches |
my coworker likes hiking. not too expensive, maybe 30? | coworker | | 30 | hiking |
budget's 60, she likes to decorate her home | | | 60 | decorating |
he likes camping and I have no idea what to get, 70 dollars | | | 70 | camping |
for my mom. She is not a fan of perfume. She does enjoy baking though. $40 | mom | | 40 | baking | perfume
bday gift 4 my sis, she luvs scarves, 25 bux | sis | | 25 | scarves |
my uncle, a lifelong angler, turns 70 on Saturday. Spending limit: $85 | uncle | 70 | 85 | fishing |
he's really into his coffee. i was thinking 40 | | | 40 | coffee |
My partner works from home and loves music, $100 would be my limit | partner | | 100 | home office, music |
no earrings please, she loves jewellery, 100 pounds | | | 100 | jewellery | earrings
My sister just bought a house and is obsessed with lamps and cozy lighting; $70 cap | sister | | 70 | lamps, cozy lighting |
hubby turns 50, loves his tools, no more than 120 bucks | hubby | 50 | 120 | tools |
I'd like to get my niece (she's 11) a keyboard for under 200 dollars | niece | 11 | 200 | keyboard |
buddy of mine fishes every chance he gets. 60 dollar limit | buddy | | 60 | fishing |
Can't go over $45. It's for my aunt, she does a lot of baking | aunt | | 45 | baking |
need a $30 gift for a dog owner | | | 30 | dog |
Mum likes roses, hates lilies. Thirty-five pounds. | mum | | 35 | roses | lilies
something under 50 for a guy who's into music | guy | | 50 | music |
my wife is a total shoe addict, size 38, budget €150 | wife | | 150 | shoe |
What's a good present for a 70 y/o who enjoys reading about travel? 25 USD | | 70 | 25 | reading, travel |
daughter, 22, just started college, wants a backpack, 90$ max | daughter | 22 | 90 | backpack |
He's not into gadgets. More of an outdoors type. $75 | | | 75 | outdoors | gadgets
my gran collects clocks, i can do about 60 | gran | | 60 | clocks |
stocking stuffers for my husband, socks maybe, under ten dollars | husband | | 10 | socks |
A nice scarf or handbag for mom - 100 dollars | mom | | 100 | scarf, handbag |
friend loves spooky halloween decor, $40 budget, party is next friday | friend | | 40 | spooky halloween decor |
my brother in law is a drummer in a band. 250. | brother in law | | 250 | drums |
I'm looking to spend roughly 80 on my girlfriend. She's a fan of skincare and baths | girlfriend | | 80 | skincare, baths |
coworker leaving, we collected 140 dollars, he likes cameras | coworker | | 140 | cameras |
Budget $55. Recipient: father, age 66. Interests: fishing, cooking. Avoid: knives. | father | 66 | 55 | fishing, cooking | knives
my mom has everything lol. $100 | mom | | 100 | |
Need a gift for my son's teacher by Friday, 20 dollars | teacher | | 20 | |
she's turning 40 and likes wine | | 40 | | wine |
my roomate likes coffe and plants, 25 dolars | roommate | | 25 | coffee, plants |
he wants to learn guitar, 300 tops | | | 300 | guitar |
my nephew is a picky teenager who only wears sneakers, $110 | nephew | 15 | 110 | sneakers |
wedding present for two friends who love to entertain, 150-200 USD | friend | | 200 | entertaining |
dad's a woodworker. nothing electric. sixty bucks | dad | | 60 | woodworking | electric
for my partner, anything to do with kayaks, up to five hundred | partner | | 500 | kayaks |
I want to treat my best friend after her surgery, $35 | best friend | | 35 | |
sis is 27, vegan, loves cooking, £30 | sis | 27 | 30 | cooking | meat, leather, dairy
grandpa likes to grow tomatoes, 30 dollars | grandpa | | 30 | tomatoes |
My boss is hard to shop for. Under $50. Any thoughts? | boss | | 50 | |
wife loves necklaces but she has too many silver ones, $90 | wife | | 90 | necklaces | silver
getting my mum something for the kitchen, 45 quid | mum | | 45 | kitchen |
a beginner ukulele for a six-year-old, $60 | | 6 | 60 | beginner ukulele |
he's been wanting a proper chef's knife, budget 100 | | | 100 | chefs knife |
Christmas is coming and I have 75 dollars for my cousin Mike | cousin | | 75 | |
speaker, 16 y.o. boy, 80 | boy | 16 | 80 | speaker |
He likes watches but not digital ones, around 200 | | | 200 | watches | digital
likes tea, works in finance, just moved, $30 | | | 30 | tea |
My stepdad restores old furniture in his garage and I have about ninety dollars | stepdad | | 90 | furniture |
gift 4 grandma she luv gardenin 30$ | grandma | | 30 | gardening |
I need something for my 45-year-old sister-in-law who is an avid hiker. Nothing above $65. | sister in law | 45 | 65 | hiking |
Our team wants to get the boss a nice watch, we have 300 between us | boss | | 300 | watch |
He's a grill master. 50 bucks or under | | | 50 | grilling |
my daughter (19) is decorating her first apartment, $120 | daughter | 19 | 120 | decorating |
cheap gift for a coffee-obsessed friend, like $15 | friend | | 15 | coffee |
She hates flowers but loves jewelry. I can stretch to 180. | | | 180 | jewelry | flowers
dad, fishing, $50 | dad | | 50 | fishing |
For my mother's 70th: she's fond of classical music and tea. US$85 | mother | 70 | 85 | classical music, tea |
any ideas for a 12yr old who's into drums?? max budget 200 | | 12 | 200 | drums |
my wife wants a new handbag (not black), up to $250 | wife | | 250 | handbag | black
boyfriend just adopted a puppy! thinking $25-$35 | boyfriend | | 35 | dog |
Please find a speaker for my nephew. It must not cost more than 99.99 | nephew | | 99.99 | speaker |
my aunt is 58 and i've got 58 dollars, she likes scarves | aunt | 58 | 58 | scarves |
Retirement gift, he plans on doing a lot of camping and kayaking, $150 | | | 150 | camping, kayaking |
brother's a gym rat, 40 usd | brother | | 40 | gym |
Something for Easter for my little niece, $20 | niece | | 20 | |
My friend is sick and I want to send flowers, 45 dollars | friend | | 45 | flowers |
he's big on home cooking, don't get him a cookbook. 70$ | | | 70 | cooking | cookbook
what can i get for 25 dollars | | | 25 | |
my uncle, who's 55, has been into photography since 1998 | uncle | 55 | | photography |
Two hundred dollars. Husband. Loves power tools. | husband | | 200 | power tools |
I'm after a leather belt for my grandad, no more than 40 | grandad | | 40 | leather belt |
my sister likes nice things, $100 | sister | | 100 | |
she's a nurse who works nights, 35 dollars | | | 35 | |
cousin is a wannabe singer, needs a mic, 150 max | cousin | | 150 | singing, mic |
my mom's really into her plants these days, budget around sixty | mom | | 60 | plants |
fiancé loves sneakers. Price: under 130 | fiance | | 130 | sneakers |
mum enjoys long baths and pampering herself; 30 at the very most | mum | | 30 | long baths, pampering |
need 2 gifts under $20 for people who like socks | | | 20 | socks |
Father's day is coming up. He loves to BBQ. $55 budget | father | | 55 | bbq |
my son would love a telescope but I only have 80 | son | | 80 | telescope |
She's traveling to Italy soon and loves guidebooks, $30 | | | 30 | traveling, guidebooks |
neighbor helped me move, want to say thanks, about $25 | neighbor | | 25 | |
he dislikes cooking and hates sports, $50 | | | 50 | | cooking, sports
For a newlywed couple: kitchenware, 100-150 dollars, ship to Ireland | couple | | 150 | kitchenware |
my teen wants earbuds or sunglasses, 75 is the most i can do | teen | 15 | 75 | earbuds, sunglasses |
grandmother, 88 years young, adores bouquets, $45 | grandmother | 88 | 45 | bouquets |
i need a present for a guy at work, he's a bit of a fisherman, twenty bucks | guy | | 20 | fishing |
"""


def rows(table):
    return [[cell.strip() for cell in line.split("|")] for line in table.strip().splitlines()]


@pytest.mark.parametrize("row", rows(REQUESTS), ids=lambda row: row[0])
def test_a_request_is_read(row):
    reading = read(row[0])
    assert [
        reading.relationship or "",
        "" if reading.age is None else str(reading.age),
        str(reading.budget.value) if reading.budget else "",
        ", ".join(reading.likes.liked),
        ", ".join([*reading.likes.disliked, *reading.likes.owned]),
    ] == row[1:]


@pytest.mark.parametrize(
    ("message", "currency"),
    [
        ("$5", "USD"),
        ("5 quid", "GBP"),
        ("5€", "EUR"),
        ("EUR5", "EUR"),
        ("$5 CAD", "CAD"),
        ("5 australian dollars", "AUD"),
        ("£5-10", "GBP"),
        ("5 to 10 francs", "CHF"),
        ("予算は５０００円", "JPY"),
        ("try 5", None),
    ],
)
def test_currencies(message, currency):
    assert next(iter(read(message).budget.currencies), None) == currency


@pytest.mark.parametrize(
    ("message", "day"),
    [
        ("needed tomorrow", "2026-12-17"),
        ("the day after tomorrow", "2026-12-18"),
        ("by Friday", "2026-12-18"),
        ("by wed", "2026-12-23"),
        ("her birthday is on Monday", "2026-12-21"),
        ("for this weekend", "2026-12-19"),
        ("by 3 Jan", "2027-01-03"),
        ("before January 3rd, 2027", "2027-01-03"),
        ("by Friday the 8th of January", "2027-01-08"),
        ("by the 2nd", "2027-01-02"),
        ("in two weeks", "2026-12-30"),
        ("within a fortnight", "2026-12-30"),
        ("in a few days", "2026-12-19"),
        ("in time for Christmas", "2026-12-25"),
        ("by the end of the month", "2026-12-31"),
        ("by 24/12", "2026-12-24"),
        ("by 12/24/26", "2026-12-24"),
        ("2027-02-01", "2027-02-01"),
        ("born 3 Jan 1990", None),
        ("by 31 February", None),
        ("plays golf on Sunday", None),
        ("$30 may be enough", None),
    ],
)
def test_dates(message, day):
    reading = read(message)
    meant = day_meant(reading.needed_by or "", TODAY)
    assert meant == (day and date.fromisoformat(day))
    assert reading.age is None


@pytest.mark.parametrize(
    ("message", "country"),
    [
        ("she lives in Germany and likes tea", "DE"),
        ("likes tea, ship to the UK", "GB"),
        ("likes tea, delivered to new zealand please", "NZ"),
        ("my aunt in the US likes tea", "US"),
        ("In Germany for my sister, who likes tea", "DE"),
        ("likes tea, Canada, $30", "CA"),
        ("likes tea, send it to us", None),
        ("likes tea, is going to Japan", None),
    ],
)
def test_countries(message, country):
    reading = read(message)
    assert (reading.country, reading.likes.liked) == (country, ["tea"])


@pytest.mark.parametrize(
    ("message", "gender", "occasion"),
    [
        ("for my sister's bday", "female", "birthday"),
        ("a friend, he is graduating", "male", "graduation"),
        ("Mother's Day", "female", "mothers day"),
        ("xmas gift for my cousin", None, "christmas"),
        ("my boss loves Christmas", None, None),
    ],
)
def test_gender_and_occasion(message, gender, occasion):
    reading = read(message)
    assert (reading.gender, reading.occasion) == (gender, occasion)


@pytest.mark.parametrize(
    ("answer", "budget", "interests"),
    [
        ("50", 50, []),
        ("fifty", 50, []),
        ("it's 50 I guess", 50, []),
        ("30-40", 40, []),
        ("she's 50", None, []),
        ("falconry, 70", 70, ["falconry"]),
        ("70, falconry and mead", 70, ["falconry", "mead"]),
        ("I don't know", None, []),
        ("not sure", None, []),
        ("no idea, sorry", None, []),
    ],
)
def test_a_short_answer_is_read_as_the_answer(answer, budget, interests):
    reading = read(answer, asked_budget=True, asked_interests=True)
    assert (reading.budget and reading.budget.value) == (budget and Decimal(budget))
    assert reading.likes.liked == interests


@pytest.mark.parametrize(
    "piece", ["1,", "9", "for my ", "in ", "a", "twenty ", "$", "no ", "xmas "]
)
def test_a_long_odd_message_is_read_without_a_stall(piece):
    started = time.process_time()
    read(piece * (4000 // len(piece)))
    assert time.process_time() - started < 2
