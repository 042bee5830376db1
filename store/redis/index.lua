-- The indexes, whose protocol is in index.py. Every key starts with KEYS[1], and so shares its slot.

local prefix = KEYS[1]
local marks, marked, stamps = prefix .. 'marks', prefix .. 'marked', prefix .. 'stamps'
local entries, layout = prefix .. 'entries', prefix .. 'layout'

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

local function place(id, entry)
  local before = call('HGET', entries, id)
  if before == entry then return end
  local old, new = places(id, before), places(id, entry)
  for key, at in pairs(old) do
    if not new[key] or new[key][2] ~= at[2] then call('ZREM', key, at[2]) end
  end
  for key, at in pairs(new) do call('ZADD', key, at[1], at[2]) end
  if entry then call('HSET', entries, id, entry) else call('HDEL', entries, id) end
end

local function unmark(id, mark)
  call('ZREM', marks, mark)
  if call('HINCRBY', marked, id, -1) > 0 then return end
  call('HDEL', marked, id)
  call('HDEL', stamps, id)
  if call('EXISTS', entries, marks) == 0 then call('DEL', layout) end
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
    place(id, select('#', ...) > 0 and cjson.encode({...}))
  end
  if finished == '1' then unmark(id, mark) end
  return 1
end

-- The marks older than `stale` seconds, oldest first, and how many are older than `expired`.
function operations.stale(stale, expired)
  return {call('ZRANGEBYSCORE', marks, '-inf', text(now - stale)),
    call('ZCOUNT', marks, '-inf', text(now - expired))}
end

function operations.due(workflow, offset, count)
  local key = prefix .. 'due:' .. workflow
  return {text(now), call('ZRANGEBYSCORE', key, '-inf', text(now), 'LIMIT', offset, count)}
end

function operations.backlog(workflow)
  return call('ZCOUNT', prefix .. 'due:' .. workflow, '-inf', text(now))
end

return operations[ARGV[1]](unpack(ARGV, 2))
