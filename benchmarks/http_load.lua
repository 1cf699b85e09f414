-- For wrk: posts applications under new random ids, and notes the event_id of every 200.
-- Arguments: a file with the end of a body on each line, a file for the ids, and a seed.
--
-- wrk shares the cores with the server, so it makes as few strings as it can.

local ID = "%08x%08x-%02x-%08x%08x"
local IDS = '{"event_id":"' .. ID .. '","application_id":"' .. ID .. '","applicant_id":"' .. ID .. '",'
local REQUEST = "%s" .. IDS .. "%s"

local heads, ends = {}, {}
local answered
local sent = 0

local function part()
  return math.random(0, 2 ^ 31 - 1)
end

local function request_of(head, rest)
  local random = math.random
  return REQUEST:format(
    head,
    part(), part(), random(0, 255), part(), part(),
    part(), part(), random(0, 255), part(), part(),
    part(), part(), random(0, 255), part(), part(),
    rest
  )
end

function init(arguments)
  answered = assert(io.open(arguments[2], "w"))
  math.randomseed(tonumber(arguments[3]))
  local head = "POST " .. wrk.path .. " HTTP/1.1\r\nHost: " .. wrk.host .. ":" .. wrk.port
    .. "\r\nContent-Type: application/json\r\nContent-Length: "
  for rest in io.lines(arguments[1]) do
    heads[#heads + 1] = head .. #request_of("", rest) .. "\r\n\r\n"
    ends[#ends + 1] = rest
  end
end

function request()
  sent = sent + 1
  local number = sent % #ends + 1
  return request_of(heads[number], ends[number])
end

function response(status, _, body)
  if status == 200 then
    local _, before = body:find('"event_id":"', 1, true)
    answered:write(body:sub(before + 1, body:find('"', before + 1, true) - 1), "\n")
  end
end

function done(summary)
  local errors = summary.errors
  local failures = errors.connect + errors.read + errors.write + errors.status + errors.timeout
  print(summary.requests, summary.duration / 1e6, failures)
end
