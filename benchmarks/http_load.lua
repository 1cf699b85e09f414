-- For wrk: posts applications under new random ids, and notes the event_id of every 200.
-- Arguments: a file with the end of a body on each line, a file for the ids, and a seed.

local ends, answered, head
local sent = 0

local function id()
  local low, high = -2 ^ 31, 2 ^ 31 - 1
  local hex, random = bit.tohex, math.random
  return hex(random(low, high)) .. hex(random(low, high)) .. "-" .. hex(random(low, high), 2)
    .. "-" .. hex(random(low, high)) .. hex(random(low, high))
end

function init(arguments)
  ends = {}
  for line in io.lines(arguments[1]) do
    ends[#ends + 1] = line
  end
  answered = assert(io.open(arguments[2], "w"))
  math.randomseed(tonumber(arguments[3]))
  head = "POST " .. wrk.path .. " HTTP/1.1\r\nHost: " .. wrk.host .. ":" .. wrk.port
    .. "\r\nContent-Type: application/json\r\nContent-Length: "
end

function request()
  sent = sent + 1
  local body = '{"event_id":"' .. id() .. '","application_id":"' .. id()
    .. '","applicant_id":"' .. id() .. '",' .. ends[sent % #ends + 1]
  return head .. #body .. "\r\n\r\n" .. body
end

function response(status, _, body)
  if status == 200 then
    answered:write(body:match('"event_id":"([^"]+)"'), "\n")
  end
end

function done(summary)
  local errors = summary.errors
  local failures = errors.connect + errors.read + errors.write + errors.status + errors.timeout
  print(summary.requests, summary.duration / 1e6, failures)
end
