package classify

// documentedRules match the codes that a provider documents for one cause, whatever the status and the
// message say. Long codes also match where a gateway quotes them in its message.
var documentedRules = []rule{
	{"spend-code", Quota, "The provider's code says that a spending limit or the credit is used up.", anyOf(
		mentions("enforced spend limit reached|contract spend limit reached"), // Anthropic
		codeIs("organization_spend_limit_exceeded", "project_spend_limit_exceeded", "api_key_spend_limit_exceeded", // OpenAI
			"organization_usage_limit_exceeded", "credit_balance_exhausted", "billing_hard_limit_reached",
			"blocked_api_access",              // Groq
			"CommodityNotPurchased",           // DashScope
			"customer_verification_required"), // Vercel
	)},
	{"ramp-code", RateLimit, "The provider's code says that traffic has grown too fast.",
		anyOf(mentions("ramp limit exceeded"), codeIs("slow_down", "Throttling.BurstRate", "limit_burst_rate"))}, // Anthropic, OpenAI, DashScope
	{"account-code", Auth, "The provider's code says that a person must act on the account or its key.", anyOf(
		codeIs("organization_on_hold", "api_key_scope_missing", "claude_code_key_creator_not_member", // Anthropic
			"cmek_key_disabled", "cmek_key_network_blocked",
			"organization_restricted", "model_terms_required", // Groq
			"FTUFormNotFilled", "IncompleteSignature", "InvalidClientTokenId", "NotAuthorized"), // Bedrock
		codeIs("3023").and(status(403)), // Cloudflare's blocked account, worded as an outage
	)},
	{"not-ready-code", Server, "The provider's code says that it cannot serve the request yet.",
		codeIs("MPAgreementBeingCreated", "compaction_unavailable")}, // Bedrock, Anthropic
	{"blocked-code", ContentFilter, "The provider's code says that it withheld the answer.",
		codeIs("safety", "image_safety", "recitation", "image_recitation", "spii", "blocklist", "content_blocked", // Gemini
			"refusal")}, // OpenRouter
}

// fieldRules match families of codes that providers and gateways spell in different ways.
var fieldRules = []rule{
	{"context-code", ContextWindowExceeded, "The provider's code says that the prompt does not fit the model's context.",
		mentions("context length exceeded|context window exceeded|exceed context size|max prompt tokens exceeded|prompt too long|input too long|context too large")},
	{"filter-code", ContentFilter, "The provider's code says that a content filter blocked the request.",
		codeSays("content filter|content policy|responsible ai policy|data inspection failed|moderation blocked|sensitive|prohibited content|prompt blocked|cyber policy|guardrail").
			unless(overloaded, timedOut, checkerIsDown)},
	{"billing-code", Quota, "The provider's code says that the account is out of money.",
		codeSays("arrearage|overdue|billing|payment required|budget exceeded|budget limit exceeded|insufficient balance|insufficient credit|insufficient fund|insufficient user quota|pre consume token quota|credits error|balance not enough|free tier only|set limit exceeded|usage not included|spend limit").
			unless(creditIsReserved, moneyRenews, says("rate limit"), checkerIsDown, outageStatus.and(lookupFailed))},
	{"key-code", Auth, "The provider's code says that the key is not accepted.",
		codeSays("invalid api key|api key invalid|api key expired|account deactivated|unsupported country|unrecognized client|expired token").
			unless(outOfMoney, allowanceSpent, throttled, checkerIsDown)},
	{"model-code", NotFound, "The provider's code says that it has no such model.",
		codeSays("model not found|deployment not found|model decommissioned|unknown model|model not supported|model not open|model not exist").
			unless(overloaded)},
	{"bad-generation", Server, "The model wrote an unusable tool call; another attempt may succeed.",
		badGeneration},
}

// vagueFieldRules match catch-all codes and the numeric codes of Zhipu, MiniMax, Cloudflare, Baidu and
// iFlytek. They are unreliable, so they come after the rules that read the message.
var vagueFieldRules = []rule{
	{"vendor-billing", Quota, "The vendor's numeric code means that the account is out of money.",
		codeSays("1008$|1113$|1309$|1311$|2061$").unless(status(401, 403))},
	{"vendor-filter", ContentFilter, "The vendor's numeric code means that a content filter blocked the request.",
		codeSays("1026$|1027$|1301$|10013$|10014$")},
	{"vendor-context", ContextWindowExceeded, "The vendor's numeric code means that the prompt is too long.",
		codeSays("1261$|336103$|336007$|10907$")},
	{"vendor-throttle", RateLimit, "The vendor's numeric code means a rate limit.",
		codeSays("1002$|1039$|1041$|1302$|1303$|1304$|1305$|1308$|1310$|2045$|2056$|336501$|336502$|11202$|11203$").unless(status(401, 403))},
	{"vendor-account", Auth, "The vendor's numeric code means that the account is locked or not allowed.",
		codeSays("1110$|1111$|1112$|1121$|1220$")},
	{"vendor-fault", Server, "The vendor's numeric code means a fault on its side.",
		codeSays("1120$|1230$|1234$|1312$|3040$")},
	{"auth-type", Auth, "The error's type says that the key is not accepted.",
		codeSays("authentication|unauthorized|unauthenticated|permission|forbidden|access denied|auth error|1004$|2049$").
			and(anyOf(noStatus, status(500))).unless(suggestsLater)},
	{"not-found-type", NotFound, "The error's type says that something in the request does not exist.",
		anyOf(codeSays("not found"), says("not found error|not found exception")).and(anyOf(noStatus, status(400, 500)))},
	{"invalid-type", InvalidRequest, "The error's type says that the request is invalid.",
		typedAsInvalid.and(anyOf(noStatus, status(500))).unless(suggestsLater)},
	{"server-type", Server, "The error's type says that the provider failed.",
		codeSays("server$|internal|api error|unavailable|upstream|provider error|network error|stream error|unmapped|1000$|1001$|1013$|1024$|1033$|336100$").and(noStatus)},
}

var typedAsInvalid = codeSays(
	"invalid request|invalid argument|invalid param|invalid prompt|invalid image|bad request|validation|convert request failed",
	"unprocessable|unsupported|unimplemented|precondition|out of range|parameter unknown|string too long|image too small",
	"1042$|1210$|1213$|1214$|1215$|2013$",
)
