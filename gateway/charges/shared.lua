-- Answers one question from a gateway's book. The fields are those of question and answer in shared.go.
local ask = cjson.decode(ARGV[1])
local held, owed, charge, cap = unpack(KEYS)
local answer = {marks = {}, missing = {}}

-- A book's mark is the time of its last charge. What Redis holds of each book is compared with what anyone has seen.
for book, mark in pairs(ask.marks) do redis.call('ZADD', owed, 'GT', mark, book) end
for _, book in ipairs(ask.complete) do redis.call('ZADD', held, redis.call('ZSCORE', owed, book) or 0, book) end
redis.call('ZREMRANGEBYSCORE', owed, '-inf', ask.horizon)
redis.call('ZREMRANGEBYSCORE', held, '-inf', ask.horizon)
local marks = redis.call('ZRANGE', owed, 0, -1, 'WITHSCORES')
for i = 1, #marks, 2 do
    local book, mark, has = marks[i], tonumber(marks[i + 1]), tonumber(redis.call('ZSCORE', held, marks[i]) or 0)
    answer.marks[book] = mark
    if has < mark then answer.missing[book] = has end
end

local others, own = 0, ask.own
if own then
    local usage = redis.call('HGETALL', cap)
    for i = 1, #usage, 2 do
        if usage[i] ~= ask.book then others = others + usage[i + 1] end
    end
    answer.others = string.format('%.0f', others)
end

local fits = not own or others + (ask.wanted or 0) <= tonumber(ask.cap or 0)
if ask.resume and fits then own, answer.done = ask.wanted, true end

-- A charge is its channel's name, after a + once it has been repeated, a ? while it is suspended, and otherwise a -.
if not next(answer.missing) then
    local known = redis.call('GET', charge)
    if ask.withdraw and known and known:sub(1, 1) == '-' then
        answer.done = redis.call('DEL', charge) == 1
    elseif known and (ask.suspend and known:sub(1, 1) == '-' or ask.resume and fits) then
        redis.call('SETRANGE', charge, 0, ask.suspend and '?' or '+')
        answer.done = true
    elseif ask.at and (known or ask.offered and fits) then
        if known then answer.earlier, answer.suspended = known:sub(2), known:sub(1, 1) == '?' else own = ask.wanted end
        local value = answer.suspended and known or known and '+' .. answer.earlier or '-' .. ask.offered
        redis.call('SET', charge, value, 'PX', ask.at - ask.horizon)
        redis.call('ZADD', held, 'GT', ask.at, ask.book)
        redis.call('ZADD', owed, 'GT', ask.at, ask.book)
        answer.done = true
    end
end

if own then
    redis.call('HSET', cap, ask.book, own)
    redis.call('EXPIRE', cap, 2 * 86400)
end
redis.call('PEXPIRE', held, ask.memory)
redis.call('PEXPIRE', owed, ask.memory)
return cjson.encode(answer)
