-- Everything that reads and changes one run atomically. Events and commands are never parsed.
--
-- ARGV: the operation, the deadline of the caller's mark ('' for none), the lease's seconds, and
-- the operation's own arguments. The reply is {outcome, snapshot}; only a marked call gets a
-- snapshot, which is what the indexes need to know of the run. The outcome 'mark' asks the caller
-- to come back with a fresh mark: see index.py.

local run, journal, inbox, blobs = KEYS[1], KEYS[2], KEYS[3], KEYS[4]
local deadline, lease = tonumber(ARGV[2]), tonumber(ARGV[3])

local function get(field) return call('HGET', run, field) end
local function set(...) call('HSET', run, ...) end
local function commands() return call('LRANGE', inbox, 0, -1) end
local function is_open() return get('status') and not get('ended') end

local function make_due()
  local due = tonumber(get('due'))
  if not due or due > now then set('due', text(now)) end
end

-- Store the events that ARGV holds from `at` on: whether a bucket is used, the number of events,
-- the events, and then pairs of a digest and its blob.
local function add_events(at)
  if ARGV[at] == '1' then set('in_bucket', 1) end
  local last = at + 1 + ARGV[at + 1]
  for i = at + 2, last do call('RPUSH', journal, ARGV[i]) end
  for i = last + 1, #ARGV, 2 do call('HSET', blobs, ARGV[i], ARGV[i + 1]) end
end

-- The phase holds only until the next write, since release 0.1.0 writes without setting it.
local function set_phase(phase) set('phase', phase, 'phase_for', get('last_write') or '') end
local function known_phase()
  return get('phase_for') == (get('last_write') or '') and get('phase') or ''
end

local operations = {}

function operations.create(nonce, workflow, owner, status, created, updated, order)
  if get('status') then return get('creator') == nonce and 1 or 0 end
  -- The status, by which a run exists, comes last, in case an ACL denies one of these commands.
  set('creator', nonce)
  -- A run that comes from another store may have a timer, an end, and commands.
  local wake_at, ended, phase, tags, unread = unpack(ARGV, 11, 15)
  unread = tonumber(unread)
  add_events(16 + unread)
  for i = 16, 15 + unread do call('RPUSH', inbox, ARGV[i]) end
  set_phase(phase)
  if tags ~= '' then set('tags', tags) end
  if wake_at ~= '' then set('due', wake_at) end
  if ended ~= '' then set('ended', ended) end
  set('workflow', workflow, 'owner', owner, 'status', status,
    'created', created, 'updated', updated, 'order', order)
  if status == '=running' or unread > 0 then make_due() end
  return 1
end

function operations.post(command, limit)
  if not is_open() then return 0 end
  if limit ~= '' and call('LLEN', inbox) >= tonumber(limit) then
    return call('LPOS', inbox, command) and 1 or 'full'
  end
  call('RPUSH', inbox, command)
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
  local watched = (tonumber(get('watched')) or 0) > now and 1 or 0
  return {call('LRANGE', journal, position, -1), commands(), get('lapsed'), watched}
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
  if call('LLEN', journal) ~= tonumber(position) then return 'fenced' end
  local phase = ARGV[11]
  if phase == '' and ARGV[13] == '0' then phase = known_phase() end -- It adds no event.
  local moves = status ~= '=running' and phase ~= known_phase()
  if not deadline and (after ~= 'hold' or status ~= get('status') or moves) then return 'mark' end
  local left = call('LRANGE', inbox, consume, -1)
  if after ~= 'hold' and #left > 0 then return left end

  add_events(12)
  call('LTRIM', inbox, consume, -1)
  set('status', status, 'updated', text(now), 'last_write', id, 'phase', phase, 'phase_for', id)
  if after ~= 'hold' then
    set('release:' .. id, 1)
    call('HDEL', run, 'token', 'lease', 'due', 'news')
  end
  if after == 'end' then
    set('ended', text(now))
  elseif after == 'release' and wake_at ~= '' then
    set('due', wake_at)
  elseif status == '=running' then
    make_due()
  end
  return left
end

function operations.release(token)
  if get('token') ~= token then return 0 end
  call('HDEL', run, 'token', 'lease', 'news')
  make_due()
  return 1
end

function operations.reopen()
  call('HDEL', run, 'ended')
  return get('status') and 1 or 0
end

function operations.delete(ended_before)
  if ended_before ~= '' and (tonumber(get('ended')) or math.huge) >= tonumber(ended_before) then
    return 0
  end
  return math.min(call('UNLINK', run, journal, inbox, blobs), 1)
end

function operations.put_blob(name, body, in_bucket, token)
  if not get('status') then return 0 end
  if token == get('token') then begin_writing(run) end -- A tool's result is never refused.
  if in_bucket == '1' then set('in_bucket', 1) end
  return call('HSET', blobs, name, body)
end

function operations.index_phase(position, phase)
  if get('status') and call('LLEN', journal) == tonumber(position) then set_phase(phase) end
  return 0
end

function operations.put_news(token, body)
  if get('token') == token then set('news', body) end
  return 0
end

function operations.mark_watched(seconds)
  if get('status') then set('watched', text(now + seconds)) end
  return 0
end

function operations.look() return 0 end

-- The run's snapshot. Its stamp only ever rises, so the index can tell which of two is the later,
-- even if the run was deleted in between or the clock was set back.
local function stamped(previous)
  local stamp = string.format('%.0f', math.max(previous + 1, clock[1] * 1e6 + clock[2]))
  if not get('status') then return {stamp} end
  set('stamp', stamp)
  -- A running run counts as in an unknown phase, so that its moves need no mark.
  local phase = get('status') == '=running' and '' or known_phase()
  return {stamp, get('workflow'), get('status'), get('owner'), get('order'),
    get('due') or '', get('ended') or '', phase, get('tags') or ''}
end

-- A full Redis refuses these at their first write, so they leave nothing behind. The others go on:
-- a run under way must record what its tools did, and deleting runs is how memory is freed.
local needs_room = {create = true, post = true, put_blob = true, put_news = true}

if deadline and now > deadline then return {'mark', {}} end
if not needs_room[ARGV[1]] then begin_writing(run) end
local previous = deadline and (tonumber(get('stamp')) or 0)
local outcome = operations[ARGV[1]](unpack(ARGV, 4, math.min(#ARGV, 10)))
if needs_room[ARGV[1]] then begin_writing(run) end -- It may have had nothing to write.
return {outcome, previous and stamped(previous) or {}}
