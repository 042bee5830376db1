-- The runs' summaries. Their keys start with KEYS[1], and so share the slot of the indexes.
--
-- Nothing is kept until someone first asks what is outdated. That sets `cursor`, which then moves
-- through the runs that exist already. While it is set, index.lua adds each run that changes to
-- `outdated`, with its stamp as the score. It also deletes a summary with its run.
--
-- A member of a sorted set is a run's time of creation, in ARGV[2] characters, and then its id.

local prefix, width = KEYS[1], tonumber(ARGV[2])
local summary = prefix .. 'summary:'
local cursor, outdated = summary .. 'cursor', summary .. 'outdated'
local words, rows = summary .. 'words', summary .. 'rows'

local function id_of(member) return string.sub(member, width + 1) end

local operations = {}

-- Pairs of a member and its score.
function operations.outdated(count)
  begin_writing(rows)
  local from = call('GET', cursor) or '+'
  if from ~= 'end' and call('ZCOUNT', outdated, '-inf', '+inf') < tonumber(count) then
    local members = call('ZREVRANGEBYLEX', prefix .. 'list:::', from, '-', 'LIMIT', 0, count)
    if from == '+' and #members == 0 then return {} end
    for _, member in ipairs(members) do call('ZADD', outdated, 'NX', 0, member) end
    call('SET', cursor, #members < tonumber(count) and 'end' or '(' .. members[#members])
  end
  return call('ZRANGEBYSCORE', outdated, '-inf', '+inf', 'WITHSCORES', 'LIMIT', 0, count)
end

-- A full Redis refuses this, since its first write needs memory.
function operations.put(...)
  local given = {...}
  for i = 1, #given, 5 do
    local member, version, needy, its_words, row = unpack(given, i, i + 4)
    local id, score = id_of(member), call('ZSCORE', outdated, member)
    local entry = score and call('HGET', prefix .. 'tagged', id)
    if entry then
      call('HSET', words, id, its_words)
      call('HSET', rows, id, row)
      for _, set in ipairs({'needy:', 'needy:' .. cjson.decode(entry)[1]}) do
        set = summary .. set
        if needy == '1' then call('ZADD', set, 0, member) else call('ZREM', set, member) end
      end
    end
    if score == version then call('ZREM', outdated, member) end
  end
  return 0
end

function operations.needy(workflow, count)
  local set, found = summary .. 'needy:' .. workflow, {}
  for i, member in ipairs(call('ZRANGEBYSCORE', set, 0, 0, 'LIMIT', 0, count)) do
    found[i] = call('HGET', rows, id_of(member))
  end
  return {found, call('ZCOUNT', set, 0, 0)}
end

-- Of `count` runs of a list, the last member, and the rows of up to `most` that have every term.
function operations.find(list, from, count, most, ...)
  local members = call('ZREVRANGEBYLEX', prefix .. list, from, '-', 'LIMIT', 0, count)
  if #members == 0 then return {} end
  local terms, ids, found = {...}, {}, {members[#members]}
  for i, member in ipairs(members) do ids[i] = id_of(member) end
  for i, its_words in ipairs(call('HMGET', words, unpack(ids))) do
    local matches = its_words
    for _, term in ipairs(terms) do matches = matches and string.find(its_words, term, 1, true) end
    if matches and #found <= tonumber(most) then table.insert(found, call('HGET', rows, ids[i])) end
  end
  return found
end

return operations[ARGV[1]](unpack(ARGV, 3))
