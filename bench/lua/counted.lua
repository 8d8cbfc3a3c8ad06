-- Sends each line of a file once, and times from the first request to the last answer. Needs a single wrk thread.
local ffi = require("ffi")
ffi.cdef [[
  typedef struct { long seconds; long nanoseconds; } instant;
  int clock_gettime(int clock, instant *result);
]]
local CLOCK_MONOTONIC, NEVER_MS = 1, 1e9

local function now()
  local instant = ffi.new("instant")
  ffi.C.clock_gettime(CLOCK_MONOTONIC, instant)
  return tonumber(instant.seconds) + tonumber(instant.nanoseconds) / 1e9
end

local requests, started = {}, nil
local admitted, sent, answers, errors = 0, 0, 0, 0

function init(args)
  for body in io.lines(args[1]) do
    requests[#requests + 1] = wrk.format("POST", nil, { ["Content-Type"] = "application/json" }, body)
  end
end

-- wrk asks before every request, which is the only way to park a connection once the work has been handed out.
function delay()
  admitted = admitted + 1
  return admitted <= #requests and 0 or NEVER_MS
end

function request()
  if admitted == 0 then return requests[1] end -- wrk checks the script with one call that it does not send
  started = started or now()
  sent = sent + 1
  return requests[sent]
end

function response(status)
  answers = answers + 1
  if status < 200 or status > 299 then errors = errors + 1 end
  if answers == #requests then
    print(string.format('{"answers": %d, "seconds": %f, "errors": %d}', answers, now() - started, errors))
    os.exit(0) -- wrk would otherwise sleep out its duration
  end
end
