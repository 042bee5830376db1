-- What run.lua and index.lua share. link.py puts it in front of each.

-- Like redis.call, but an error names the command, which Redis's own "permission denied" may not.
local function call(command, ...)
  local reply = redis.pcall(command, ...)
  if type(reply) == 'table' and reply.err then error(reply.err .. ' (' .. command .. ')', 0) end
  return reply
end

-- A write that changes nothing, since no hash has a field with an empty name. It has two effects:
-- a replica refuses it; and a full Redis, which never stops a script that has begun to write, lets
-- the rest of the script use memory.
local function begin_writing(hash) call('HDEL', hash, '') end

local clock = call('TIME')
local now = clock[1] + clock[2] / 1e6

local function text(seconds) return string.format('%.6f', seconds) end

