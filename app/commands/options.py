"""The options that several commands share."""

from typing import Annotated

from typer import Argument, Option

RunId = Annotated[str, Argument(metavar="RUN", help="The run's id.")]
WorkflowArgument = Annotated[
    str | None, Argument(metavar="[MODULE:WORKFLOW]", help="By default GiftGenius.")
]
WorkflowOption = Annotated[
    str | None,
    Option("--workflow", "-w", metavar="MODULE:WORKFLOW", help="By default GiftGenius."),
]
StoreOption = Annotated[
    str | None,
    Option(
        "--store",
        envvar="PHASEGATE_STORE",
        help="A Redis URL or a SQLite file. By default a file in your data folder.",
    ),
]
JsonOption = Annotated[bool, Option("--json", help="Print JSON, alone on standard output.")]

ModelOption = Annotated[
    str | None, Option("--model", help="A model's name, or 'offline'. Also PHASEGATE_MODEL.")
]
ProviderOption = Annotated[
    str | None,
    Option(
        "--provider",
        help="'anthropic', 'google', 'bedrock' or 'azure', for the provider's own API. "
        "Also PHASEGATE_PROVIDER.",
    ),
]
# Typer does not read the variable, since it must have no effect with --provider.
BaseUrlOption = Annotated[
    str | None,
    Option("--base-url", help="The model's server. Without --provider, also OPENAI_BASE_URL."),
]
ApiOption = Annotated[
    str | None, Option("--api", help="'responses' (default for OpenAI itself) or 'chat'.")
]

CatalogOption = Annotated[
    list[str] | None,
    Option(
        "--catalog",
        metavar="FILE|URL",
        help="A shop's product file or feed, in place of the sample shops. Repeatable.",
    ),
]
ShopNameOption = Annotated[
    str | None, Option("--shop-name", help="The name on cards. By default the catalog's name.")
]
ColumnOption = Annotated[
    list[str] | None,
    Option(
        "--column",
        metavar="FIELD=HEADER",
        help="Which column of the catalog holds a field, as in price=Preis. Repeatable.",
    ),
]
EncodingOption = Annotated[
    str | None, Option("--encoding", help="The catalog's encoding, such as cp1252, if not UTF-8.")
]
RefreshOption = Annotated[
    str | None,
    Option(
        "--refresh", metavar="TIME", help="How often a feed is fetched, such as 15m. By default 1h."
    ),
]
ShopUrlOption = Annotated[
    str | None, Option("--shop-url", help="The shop's address, for a catalog with no links.")
]
CurrencyOption = Annotated[
    str | None, Option("--currency", help="A code such as USD, for a catalog with no currency.")
]
RateOption = Annotated[
    list[str] | None,
    Option("--rate", help="A currency's worth, as in --rate EUR=1.08 --rate USD=1."),
]
RunOptions = Annotated[
    list[str] | None,
    Option("--option", metavar="NAME=VALUE", help="For the workflow's deps. Repeatable."),
]

StepsOption = Annotated[int | None, Option("--steps", help="Limit on steps, in all.")]
TokensOption = Annotated[int | None, Option("--tokens", help="Limit on tokens, in all.")]
CostOption = Annotated[float | None, Option("--cost", help="Limit on cost, in US dollars.")]
SecondsOption = Annotated[float | None, Option("--seconds", help="Limit on working seconds.")]
