-- Everything that reads and changes one run atomically. Events and commands are never parsed.
--
-- ARGV: the operation, the deadline of the caller's mark ('' for none), the lease's seconds, and
-- the operation's own arguments. The reply is {outcome, snapshot}; only a marked call gets a
-- snapshot. The outcome 'mark' asks the caller to come back with a fresh mark: see index.py.

local run, journal, inbox, blobs = KEYS[1], KEYS[2], KEYS[3], KEYS[4]
local deadline, lease = tonumber(ARGV[2]), tonumber(ARGV[3])
local clock = redis.call('TIME')
local now = clock[1] + clock[2] / 1e6

local function text(seconds) return string.format('%.6f', seconds) end
local function get(field) return redis.call('HGET', run, field) end
local function set(...) redis.call('HSET', run, ...) end
local function commands() return redis.call('LRANGE', inbox, 0, -1) end
local function is_open() return get('status') and not get('ended') end

local function make_due()
  local due = tonumber(get('due'))
  if not due or due > now then set('due', text(now)) end
end

-- From ARGV[at]: whether a bucket is used, the number of events, the events, digests and blobs.
local function add_events(at)
  if ARGV[at] == '1' then set('in_bucket', 1) end
  local last = at + 1 + ARGV[at + 1]
  for i = at + 2, last do redis.call('RPUSH', journal, ARGV[i]) end
  for i = last + 1, #ARGV, 2 do redis.call('HSET', blobs, ARGV[i], ARGV[i + 1]) end
end

local operations = {}

function operations.create(nonce, workflow, owner, status, created, updated, order)
  if get('status') then return get('creator') == nonce and 1 or 0 end
  set('creator', nonce, 'workflow', workflow, 'owner', owner, 'status', status,
    'created', created, 'updated', updated, 'order', order)
  if status == '=running' then make_due() end
  add_events(11)
  return 1
end

function operations.post(command)
  if not is_open() then return 0 end
  redis.call('RPUSH', inbox, command)
  make_due()
  return 1
end

function operations.acquire(token, position)
  if not is_open() then return 0 end
  local holder = get('token')
  if holder ~= token then
    if holder and tonumber(get('lease')) > now then return 0 end
    set('token', token, 'lapsed', holder and 1 or 0)
  end
  set('lease', text(now + lease))
  return {redis.call('LRANGE', journal, position, -1), commands(), get('lapsed')}
end

function operations.renew(token)
  if get('token') ~= token then return 'fenced' end
  set('lease', text(now + lease))
  return commands()
end

function operations.append(id, token, position, status, consume, after, wake_at)
  if get('release:' .. id) then return {} end
  if get('token') ~= token then return 'fenced' end
  set('lease', text(now + lease))
  if get('last_write') == id then return commands() end
  if redis.call('LLEN', journal) ~= tonumber(position) then return 'fenced' end
  if not deadline and (after ~= 'hold' or status ~= get('status')) then return 'mark' end
  local left = redis.call('LRANGE', inbox, consume, -1)
  if after ~= 'hold' and #left > 0 then return left end

  add_events(11)
  redis.call('LTRIM', inbox, consume, -1)
  set('status', status, 'updated', text(now), 'last_write', id)
  if after ~= 'hold' then
    set('release:' .. id, 1)
    redis.call('HDEL', run, 'token', 'lease', 'due')
  end
  if after == 'end' then
    set('ended', text(now))
  elseif status == '=running' then
    make_due()
  elseif after == 'release' and wake_at ~= '' then
    set('due', wake_at)
  end
  return left
end

function operations.release(token)
  if get('token') ~= token then return 0 end
  redis.call('HDEL', run, 'token', 'lease')
  make_due()
  return 1
end

function operations.delete(ended_before)
  if ended_before ~= '' and (tonumber(get('ended')) or math.huge) >= tonumber(ended_before) then
    return 0
  end
  return math.min(redis.call('UNLINK', run, journal, inbox, blobs), 1)
end

function operations.look() return 0 end

-- The stamp orders the snapshots of a run, also across its deletion and a clock that is set back.
local function stamped(previous)
  local stamp = string.format('%.0f', math.max(previous + 1, clock[1] * 1e6 + clock[2]))
  if not get('status') then return {stamp} end
  set('stamp', stamp)
  return {stamp, get('workflow'), get('status'), get('owner'), get('order'),
    get('due') or '', get('ended') or ''}
end

if deadline and now > deadline then return {'mark', {}} end
local previous = deadline and (tonumber(get('stamp')) or 0)
local outcome = operations[ARGV[1]](unpack(ARGV, 4, math.min(#ARGV, 10)))
return {outcome, previous and stamped(previous) or {}}
