-- The indexes, whose protocol is in index.py. Every key starts with KEYS[1], and so shares its slot.

local prefix = KEYS[1]
local marks, marked, stamps = prefix .. 'marks', prefix .. 'marked', prefix .. 'stamps'
local entries, layout = prefix .. 'entries', prefix .. 'layout'
local clock = redis.call('TIME')
local now = clock[1] + clock[2] / 1e6

local function text(seconds) return string.format('%.6f', seconds) end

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
  local before = redis.call('HGET', entries, id)
  if before == entry then return end
  local old, new = places(id, before), places(id, entry)
  for key, at in pairs(old) do
    if not new[key] or new[key][2] ~= at[2] then redis.call('ZREM', key, at[2]) end
  end
  for key, at in pairs(new) do redis.call('ZADD', key, at[1], at[2]) end
  if entry then redis.call('HSET', entries, id, entry) else redis.call('HDEL', entries, id) end
end

local function unmark(id, mark)
  redis.call('ZREM', marks, mark)
  if redis.call('HINCRBY', marked, id, -1) > 0 then return end
  redis.call('HDEL', marked, id)
  redis.call('HDEL', stamps, id)
  if redis.call('EXISTS', entries, marks) == 0 then redis.call('DEL', layout) end
end

local operations = {}

function operations.mark(id, mark, version)
  local found = redis.call('GET', layout)
  if not found then redis.call('SET', layout, version) end
  if found and found ~= version then return {'', found} end
  if redis.call('ZADD', marks, text(now), mark) == 1 then redis.call('HINCRBY', marked, id, 1) end
  return {text(now), version}
end

function operations.sync(id, mark, finished, stamp, ...)
  if not redis.call('ZSCORE', marks, mark) then return 0 end
  if tonumber(stamp) >= (tonumber(redis.call('HGET', stamps, id)) or 0) then
    redis.call('HSET', stamps, id, stamp)
    place(id, select('#', ...) > 0 and cjson.encode({...}))
  end
  if finished == '1' then unmark(id, mark) end
  return 1
end

function operations.stale(stale, expired)
  return {redis.call('ZRANGEBYSCORE', marks, '-inf', text(now - stale)),
    redis.call('ZCOUNT', marks, '-inf', text(now - expired))}
end

function operations.due(workflow, offset, count)
  local key = prefix .. 'due:' .. workflow
  return {text(now), redis.call('ZRANGEBYSCORE', key, '-inf', text(now), 'LIMIT', offset, count)}
end

function operations.backlog(workflow)
  return redis.call('ZCOUNT', prefix .. 'due:' .. workflow, '-inf', text(now))
end

return operations[ARGV[1]](unpack(ARGV, 2))
