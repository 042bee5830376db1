-- The indexes, whose protocol is in index.py. Every key starts with KEYS[1], and so shares its slot.

local prefix = KEYS[1]
local marks, marked, stamps = prefix .. 'marks', prefix .. 'marked', prefix .. 'stamps'
local entries, layout = prefix .. 'entries', prefix .. 'layout'
local tagged, summary = prefix .. 'tagged', prefix .. 'summary:'

-- The sorted sets that hold a run, as key -> {score, member}.
local function places(id, entry)
  local found = {}
  if not entry then return found end
  local workflow, status, owner, order, due, ended = unpack(cjson.decode(entry))
  for _, w in ipairs({'', workflow}) do
    for _, s in ipairs({'', status}) do
      for _, o in ipairs({'', owner}) do
        found[prefix .. 'list:' .. w .. ':' .. s .. ':' .. o] = {'0', order .. id}
      end
    end
    if ended ~= '' then found[prefix .. 'ended:' .. w] = {ended, id} end
  end
  if due ~= '' then found[prefix .. 'due:' .. workflow] = {due, id} end
  return found
end

-- The same for its phase and its tags.
local function tag_places(id, entry)
  local found = {}
  if not entry then return found end
  local workflow, _, _, order, _, _, phase, tags = unpack(cjson.decode(entry))
  found[prefix .. 'phase:' .. workflow .. ':' .. phase] = {'0', order .. id}
  for tag in string.gmatch(tags, '%S+') do found[prefix .. 'tag:' .. tag] = {'0', order .. id} end
  return found
end

-- Move a run to the places of its new entry, which `hash` then keeps. It returns the old entry.
local function place(hash, places_of, id, entry)
  local before = call('HGET', hash, id)
  if before == entry then return before end
  local old, new = places_of(id, before), places_of(id, entry)
  for key, at in pairs(old) do
    if not new[key] or new[key][2] ~= at[2] then call('ZREM', key, at[2]) end
  end
  for key, at in pairs(new) do call('ZADD', key, at[1], at[2]) end
  if entry then call('HSET', hash, id, entry) else call('HDEL', hash, id) end
  return before
end

-- Mark a run's summary as outdated, and delete that of a run which is gone: see summaries.lua.
local function outdate(id, before, entry, stamp)
  if entry and not call('GET', summary .. 'cursor') then return end
  local old, new = before and cjson.decode(before), entry and cjson.decode(entry)
  if new then call('ZADD', summary .. 'outdated', stamp, new[4] .. id) end
  if not old or (new and new[4] == old[4]) then return end
  for _, set in ipairs({'outdated', 'needy:', 'needy:' .. old[1]}) do
    call('ZREM', summary .. set, old[4] .. id)
  end
  for _, hash in ipairs({'words', 'rows'}) do call('HDEL', summary .. hash, id) end
end

local function index(id, entry, stamp)
  place(entries, places, id, entry)
  local before = place(tagged, tag_places, id, entry)
  outdate(id, before, entry, stamp)
  local change = (entry and 1 or 0) - (before and 1 or 0)
  if change == 0 then return end
  call('HINCRBY', marked, id, change) -- The extra count that index.py explains.
  if call('HINCRBY', tagged, 'count', change) == 0 then call('HDEL', tagged, 'count') end
end

-- Whether release 0.1.0 has changed or deleted a run since its tags were indexed.
local function is_outdated(id)
  local entry = call('HGET', tagged, id)
  return entry and entry ~= call('HGET', entries, id)
end

local function unmark(id, mark)
  call('ZREM', marks, mark)
  local count = call('HINCRBY', marked, id, -1)
  if count > (call('HGET', tagged, id) and 1 or 0) or is_outdated(id) then return end
  call('HDEL', stamps, id)
  if count > 0 then return end
  call('HDEL', marked, id)
  if call('EXISTS', entries, marks) == 0 then call('DEL', layout, summary .. 'cursor') end
end

local operations = {}

-- A full Redis refuses the mark of a new run, and no other.
function operations.mark(id, mark, version, operation)
  if operation ~= 'create' then begin_writing(entries) end
  local found = call('GET', layout)
  if not found then call('SET', layout, version) end
  if found and found ~= version then return {'', found} end
  if call('ZADD', marks, text(now), mark) == 1 then call('HINCRBY', marked, id, 1) end
  return {text(now), version}
end

-- Index a run by its snapshot (the stamp and what follows), unless a later one has been indexed.
function operations.sync(id, mark, finished, stamp, ...)
  begin_writing(entries)
  if not call('ZSCORE', marks, mark) then return 0 end
  if tonumber(stamp) >= (tonumber(call('HGET', stamps, id)) or 0) then
    call('HSET', stamps, id, stamp)
    index(id, select('#', ...) > 0 and cjson.encode({...}), stamp)
  end
  if finished == '1' then unmark(id, mark) end
  return 1
end

-- The marks older than `stale` seconds, oldest first, and how many are older than `expired`.
function operations.stale(stale, expired)
  return {call('ZRANGEBYSCORE', marks, '-inf', text(now - stale)),
    call('ZCOUNT', marks, '-inf', text(now - expired))}
end

function operations.outdated()
  local found, fields = {}, call('HGETALL', stamps)
  for i = 1, #fields, 2 do
    if is_outdated(fields[i]) then table.insert(found, fields[i]) end
  end
  return found
end

-- Of a page of all runs, the last member, and those that `tagged` lacks. Nothing if it lacks none.
function operations.untagged(from, count, order_width)
  local all = prefix .. 'list:::'
  if call('ZCOUNT', all, '-inf', '+inf') == (tonumber(call('HGET', tagged, 'count')) or 0) then
    return {}
  end
  local members = call('ZREVRANGEBYLEX', all, from, '-', 'LIMIT', 0, count)
  local found = {members[#members]}
  for _, member in ipairs(members) do
    local id = string.sub(member, order_width + 1)
    if not call('HGET', tagged, id) then table.insert(found, id) end
  end
  return found
end

-- A page of each of these sets, at one moment, since a run may be moving from one to another.
function operations.pages(from, to, count, ...)
  local found = {}
  for i, set in ipairs({...}) do
    found[i] = call('ZREVRANGEBYLEX', prefix .. set, from, to, 'LIMIT', 0, count)
  end
  return found
end

function operations.due(workflow, offset, count)
  local key = prefix .. 'due:' .. workflow
  return {text(now), call('ZRANGEBYSCORE', key, '-inf', text(now), 'LIMIT', offset, count)}
end

function operations.backlog(workflow)
  return call('ZCOUNT', prefix .. 'due:' .. workflow, '-inf', text(now))
end

return operations[ARGV[1]](unpack(ARGV, 2))
