package classify

// These conditions match messages about a problem with the request or the account. They combine the groups
// in terms.go with fixed phrases. See [phrase] for the notation.

// Money and allowances.
var (
	outOfMoney       = anyOf(balanceSpent, overBudget, planExpired).unless(creditIsReserved, moneyRenews)
	outOfMoneyForNow = moneyRenews.and(anyOf(balanceSpent, overBudget))

	balanceSpent = mentions(
		followedBy(money, spent+"|too low|expired|negative|is empty|is zero|is 0$|is below|is low|less than|过期|为零|为 0$"),
		closelyFollowedBy(spent+"|"+lacking+"|low$|requires more|needs more|positive|overdue|outstanding", money),
		followedBy("used all|exhausted|depleted|exceeded your|not have any", "credits"),
		"unpaid|overdue|outstanding|past$ + invoice|bill$",
		"credits required|credits are required|can only afford|payment required|payment is required|in arrears|good standing|past due|non payment",
		"invalid payment|valid payment * must|required|instrument",
		"额度|額度 * 不足|不够|小于", "欠费|欠費|预扣费",
	)
	overBudget = says(
		near(spending, exceeded+"|"+spent), "over budget|key limit exceeded", "lifetime|total usage * cap$|limit * "+exceeded,
		"reached|reaching|exceed|hit$ * spending|specified api usage limit",
	).unless(timedOut, says("effort"))
	planExpired = mentions(
		followedBy(plan, expired), "plan$ + expired|has ended", closelyFollowedBy(plan, "cancelled|canceled"),
		"no active|requires a|not have a valid * subscription|paid plan", "subscription required|subscription is required",
		followedBy(plan, "not include|not yet include|not cover|not support|not allow"),
		"billing * not active|not enabled|disabled|inactive|closed|to be enabled|delinquent", "enable billing", "not active|inactive|suspended * billing",
		"payment|card$ + failed|declined",
	).unless(says("subscription key|support more than|allow more than"), statesRateLimit.unless(says(expired)))
	// Providers reserve credit for requests in flight, and give it back when those end.
	creditIsReserved = mentions("in flight")
	// A daily budget is a rate limit that is counted in money.
	moneyRenews = anyOf(
		says(closelyFollowedBy(shortPeriod, money+"|"+spending+"|额度"), followedBy(money+"|"+spending, "for today|for the day|per day|per hour|window|daily limit|weekly limit")),
		says("resets in|will reset|refill|replenish|renews|refreshes").and(statesWait),
	).unless(monthly, says("insufficient balance|overdue|arrears|余额不足|欠费"))

	// A rate-limit message may also ask for money, to offer higher limits.
	asksForMoney = says(
		"recharge|top up|extra usage|set up billing|paying customers|paid plan|paid account|paid tier|充值|续费|付费",
		"add$|purchase|buy$|update your + "+money+"|"+payment+"|"+plan+"|package", "payment method + required",
		closelyFollowedBy(exceeded, "remaining balance|available balance|your balance|available credit"),
		near("points$|token pack", spent), "not available * free plan|free tier",
	).unless(statesRateLimit, saysTemporary, overloaded, timedOut, lostUpstream)
	needsPayment = says("payment method|billing|upgrade your plan|upgrade to")

	allowanceSpent = anyOf(mentions(
		followedBy(allowance, spent+"|exceeded|reached|上限|超"),
		followedBy(spent+"|exceed|reached|out of|no remaining|hit your", allowance),
		"monthly limit|weekly limit * exceeded|exhausted|reached",
		"free tier * exhausted|used up|ended", "reached|exceeded|hit$ * monthly|weekly",
		"使用上限|用量上限|使用限额",
	), says("calls month|per month"))
	hasNoAllowance  = says("not have a$|not have any|has no$|comes with no$ + quota|allowance|free tier").unless(says("left$|remaining"), namesALimitWindow)
	monthly         = says("month|billing cycle|billing period|每月|本月")
	namesAReset     = says("this period|will reset|be reset|to reset|resets|reset in|reset after|be refreshed|will refresh|refreshes|renews|replenish|refill|重置|恢复|刷新")
	statesResetTime = says("reset at|resets at|reset on|resets on", "将在|将于 * 重置")
	// A subscription's "usage limit" runs over hours or days, whether or not the message says so.
	isSubscriptionLimit = anyOf(status(429), noStatus).and(says("usage limit")).unless(mentions("insufficient quota|billing"))
	// Google and Alibaba report per-minute limits in the words that OpenAI uses for an account without credit.
	quotaMeansRate = anyOf(
		mentions("resource exhausted|resource has been exhausted|throttling allocation|throttling rate|service quota exceeded"),
		says("allocated quota|quota exceeded for"),
		linksTo("token limit|rate limit|quotaincrease"),
	).unless(says("free allocated"))
)

// Rate limits.
var (
	namesALimitWindow = mentions(
		shortPeriod, "rpm$|tpm$|rpd$|tpd$|rps$|tps$|qps$|qpm$|itpm$|otpm$|session usage",
		"calls minute|requests minute|requests min$|req min$|tokens min$",
		"every|requests in$|requests per + second|minute|hour",
		"concurren|parallel request|simultaneous|in flight|active requests|并发",
	).and(mentions("limit|quota|too many|too high|max$|maximum|限|超|过高|过多|最多", exceeded, spent))

	throttled = mentions(
		"too many * requests|connections", "too many calls", "too many tokens * wait",
		"rate limit|ratelimit|throttl|slow down|resource exhausted|resource has been exhausted|cooling down|token bucket",
		"request limit|frequency limit|burst limit|limit requests|limit burst|rate exceeded|request rate", "reduce|lower + frequency",
		followedBy(calls+"|rate$", tooFast),
		"request + at a time|in progress|being processed", "requests + at the same time", "another request * being processed",
		"限流|限速|频率|频繁|頻繁|速率|请求数限制|次数超|流控",
	)
	// This ignores the error's type, because providers and gateways give every 429 a rate-limit type.
	statesRateLimit = anyOf(namesALimitWindow, statesWait, says(
		"rate limit exceeded|rate limit reached|rate limited|rate limits|higher limits|too many requests|throttl|slow down|too frequent|频繁|频率|限流|速率",
		"your|raise|increase|"+exceeded+" + rate limit", followedBy(calls, tooFast),
	))
	// A block or a ban that comes with a rate limit ends when the limit resets.
	isRateLimitBan = status(429).and(anyOf(statesRateLimit, saysTemporary))
)

// Size.
var (
	overflowsContext = says(
		"maximum context length|max context length|maximum prompt length|maximum model length|context overflow|reduce the length of the messages",
		followedBy(moreThan+"|too large for|too long for|out of", contextWindow),
		followedBy(contextWindow, "exceed|overflow|reached|is full|too small|too long|of only|is only|超|过长|已满"),
		"prompt|input|conversation|context$ * too long", "context is full",
		"less than * max seq len|max model len", "inputs tokens max new tokens|range of input length",
	).unless(says("string too long")) // one field's own limit
	tooManyTokens = says(
		"too many tokens|too many input tokens|too many total text bytes|token limit|tokens limit|reduce the length",
		prompt+"|total|request$ * token|length|长度 * too large|"+moreThan,
		followedBy(prompt, moreThan)+" * length|token",
		"exceed * maximum number of tokens|max message tokens|max input|maximum input|maximum sequence|maximum allowed length",
		"token count * exceed", "input|prompt * must have less than|too large to process",
		"tokens * per request|per batch|per submitted batch|in batch", "requested * tokens * max", "current length is * limit is",
		"输入|prompt|提示词|文本|消息|token * 超长|过长|太长|超过|超出|超限|大于",
	)
	suggestsLongPrompt = says(closelyFollowedBy(prompt, tooBig), "shorten|shorter + "+prompt, prompt+" * tokens * only support|only accept|only handle")

	asksTooMuchOutput = says(
		"max tokens|max output tokens|max completion tokens|max new tokens * too large|must be|should be|range|maximum allowed|exceed|invalid|范围|非法",
		"invalid|range of * max tokens",
	).unless(says("input|prompt|messages"))

	tooManyBytes = anyOf(overByteLimit, mentions(
		followedBy(upload+"|message$|content$", "too large|too big|过大|太大"), followedBy(upload, moreThan)+" * size|大小",
		"body|payload|请求体 * too long|length limit|超过|超出|超限", "message$ + larger than max", "oversized|too much media",
	))
	// A unit of bytes identifies the kind of limit, so the other words can come in any order.
	overByteLimit = anyOf(says(byteUnit, closelyFollowedBy(upload+"|message$", "size|大小"), "body length"), matches("b", `\d[kmg]i?b\b`), matches("ength", `(?i)content-length`)).
			and(says(moreThan, tooBig, "limit|max$|maximum|at most|less than|smaller than|上限|限制|最大")).
			and(says(upload, "message|content|input$|data$|string|请求")).
			unless(says("token|context|memory|alloc|disk|storage|response|pixel|dimension"), namesALimitWindow)
)

// Moderation.
var moderated = says(
	followedBy(refused, moderationTerm+"|terms of use"), closelyFollowedBy(moderationTerm, refused),
	"content * management policy|policy violation|filtering policy|filter triggered|exists risk|security warning|inspection failed",
	"input|prompt|content|request|output|response|message|image * was flagged|been flagged|is flagged|is sensitive|new sensitive|considered high risk",
	followedBy(illicit, "content|information|words|内容|信息"), "for safety reasons|prompt injection|jailbreak|recitation",
	"content * blocked|not compliant", "prompt blocked|prompt was blocked", "not allowed by + polic", "failed the + "+moderationTerm,
	"敏感|违规|违禁|不安全|不合规|内容审核|内容安全|安全审核",
)

// The request itself.
var (
	// These messages name a parameter, which could be called anything, even "timeout" or "rate_limit".
	badParameter = says(
		"unsupported|unknown|unrecognized|unrecognised|unexpected|invalid|illegal|missing|extra$ * param|argument$|arguments$|field|keyword|propert|inputs are",
		"invalid value|invalid type|unsupported value|invalid schema|unknown name|unknown variant|field required|additional properties",
		"property|parameter * is unsupported|is not supported",
	).unless(says("unexpected error|unknown error|unexpected eof|error param none|error param null|response body|upstream response"))

	malformed = anyOf(badSyntax, badConversation, badValue).unless(describesServerFault)
	badSyntax = says(
		"jinja|chat template|prompt template|roles must alternate|prefill",
		"parse|parsing|decode|decoding|deserialize|unmarshal|compile * request|messages|tools$|grammar|schema|tool call arguments",
		"json exception|json schema conversion|invalid json|not valid json|malformed request|malformed input|improperly formed",
		"not support|not implemented|unsupported|only supported|validation error|validation failed|invalid request|invalid input|invalid message|invalid role|invalid image|invalid base64|invalid signature",
		"must be|must have|must contain|must not|is required|cannot be empty|cannot specify|cannot both", "cannot use * with$",
		"decode|identify * image|file$", "image * unknown format", "required for image", "requires more system memory",
		"参数 * 错误|有误|非法|无效|不合法|不正确|缺失", "格式错误|不支持|不能为空|缺少|非法请求|无效的请求",
	).unless(says(closelyFollowedBy(serverPart, "must")))
	// A chat template can raise any message, so this matches the stack trace or the step that failed.
	templateFailed = anyOf(
		matches("{%", `\{%[-+ ]`), matches("{{-", `\{\{- `), matches(" at row ", `at row \d+, column \d+`),
		matches("template: ", `template: \S*:\d+`), // Go's, in Ollama
		says("jinja + exception|error", "template error|template syntax error|raise exception", "while executing * at line",
			followedBy(cannot, "apply|render|execut|format")+" + template", "template + render|execution|evaluation + "+failed,
		).unless(timedOut, lostUpstream),
	)
	// Chat templates check the order of the messages, and local servers report what they raise as a 500.
	badConversation = says(
		"tool call|tool use * without|not followed|but found * tool",
		"tool result|tool output|tool message|tool response * without|must follow|not match",
		"no user query|no user message|no tool output|missing role", "cannot have * messages",
	)
	// Servers also use these words for their internal errors, so they are not enough alone.
	badValue = says("should be|out of range").and(anyOf(statusClass(4), says(requestPart+"|token|value")))

	namesAField   = says(apiField)
	rejectsAField = namesAField.and(anyOf(badConversation, says(near(apiField, constraint+"|"+absent+"|"+wrong+"|unsupported|not support")))).
			unless(describesServerFault, fetchesAFile)

	suggestsInvalidRequest = says(
		// Only a validation of the conversation would mention its turns.
		near(turn, "cannot$|can not|only$|both$|but$|without|unexpected|unknown|expected|should|no$|not$"),
		"cannot$|can not + pass|mix|combine|specify|include|accept|have$ * "+requestPart, "only supports|only accepts|only allows * "+requestPart,
		"no$ + messages + provided|found|given", near("unexpected|unknown", "role$|item type|content type|part type"),
		near(requestPart, constraint+"|"+absent), closelyFollowedBy(wrong+"|expected|empty", requestPart), closelyFollowedBy(requestPart, wrong),
		followedBy(requestPart, "not enabled|not available for|解析失败|校验失败"), "only * are supported|is supported", "model cannot + "+requestPart,
		"bad request|wrong type|unknown role|validation exception", "expected * got$",
		// JSON errors at the first byte are left out: they mean an empty body, as from a lost upstream.
		"expecting property|expecting delimiter|unterminated string|invalid control character|invalid escape",
	).unless(describesServerFault)
	describesServerFault = says(
		"response body|upstream response|invalid response|json response|from upstream|returned invalid|returned malformed",
		"received from + "+serverPart, "model$ + returned|generated|produced|output|response|message",
		"provider|upstream|backend + reply|response$|sent$", "candidates returned|not return|in the completion|in the response$", internals,
		"parsing tool call|type error|key error|attribute error|index out of range|cuda error|assertion|响应",
	)

	fetchesAFile = says("download|fetch|load$|retriev * image|file$|media|multimodal|url$", "while downloading")

	modelNotFound = anyOf(saysOnly("not found"), says(
		followedBy(model+"|endpoint|engine|route|resource|function|接口|端点", retired),
		"model$|provider|模型|接口 * not registered|not configured|not recognized|not recognised|未配置",
		"unknown model|invalid model$|unsupported model|supported api model names|no such model|not a valid model|unrecognized model|incorrect model",
		"not find|cannot find|not resolve|unable to find|找不到|未找到 + model$|模型", "model name|model id|模型名 + "+wrong,
		"model identifier is invalid|requested model is not supported|unexpected endpoint|invalid url|unknown url|page not found|non serverless",
		"unknown provider|provider not provided|no model named|no model called|a model called|cannot post",
		"no available channel|no endpoints found|no allowed providers|no healthy deployments|no models loaded|no route matched|no route for",
		"not find|cannot find + provider", "model$ * not supported by any", "model$ + is unknown", "no$ + "+model+" + matches|matching",
		"无可用渠道|可用渠道不存在|未知模型|无效的模型|没有这个模型|没有该模型",
	))
	cannotLoadModel = says(
		"error|failed * loading model|loading the model", "unable to|failed to|could not|cannot * load model|load the model",
		"unknown model architecture",
	)
)

// Credentials and permissions.
var (
	denied = says(
		followedBy("invalid|incorrect|wrong|missing|expired|bad$|no$|not provide|revoked|无效|未提供", secret+"|authentication|authorization"),
		followedBy(secret, wrong+"|"+absent+"|"+disabled+"|expired|leaked|deleted|not found|not permitted|not allowed|过期|不可用|不存在"),
		"invalid token$|token expired|token has expired|unauthorized|unauthenticated|not authorized|authentication fail|authentication error|no auth error|login fail|access denied|permission denied",
		"not have|no$|insufficient|lacks * permission|access to", "not allowed to access", "access * was terminated|been terminated|been restricted|revoked", "to restore access",
		followedBy(account, disabled+"|must be verified"),
		followedBy(place, "not supported|不可用|不支持"), "unsupported countr", "not available|not offered + your region|your country",
		"鉴权失败|认证失败|身份验证|无权|没有权限|未授权|封禁|实名",
	)
	asksToSignIn = says(
		"please|must|need to|run$ + log in|login|sign in|authenticate", "login|authentication|sign in + required|needed",
		"reauthenticat|re authenticat|session expired|forbidden|请先登录|重新登录",
		"provide|supply|locate|validate + "+secret, "verify your + "+account, "signature|签名 * "+wrong+"|failed|失败",
		"not on|not in$|不在 + allowlist|whitelist|allow list|白名单",
	)
)
