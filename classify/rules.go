package classify

import "slices"

// responseRules classify an HTTP response. The first match wins.
var responseRules = slices.Concat(
	impossibleRules, documentedRules, fieldRules,
	checkedAgainstStatus(messageRules), checkedAgainstStatus(weakMessageRules),
	vagueFieldRules, statusRules, successStatusRules,
)

// impossibleRules match requests that can never pass a limit. They come first because these failures look
// like ordinary rate limits, and may even state a wait.
var impossibleRules = []rule{
	{"zero-limit", Quota, "The account's limit for this model is zero, so waiting cannot help.",
		anyOf(limitIsZero, condition(saysLimitIsZero).and(anyOf(status(429), throttled, allowanceSpent)), hasNoAllowance.and(status(429)))},
	{"never-fits", RequestTooLarge, "The request alone is larger than the rate limit, so it can never pass.",
		anyOf(condition(asksMoreThanLimit).and(anyOf(throttled, namesALimitWindow)), says("request too large for").unless(overflowsContext),
			status(413).and(namesALimitWindow).unless(statesWait))},
}

// messageRules match the message. The most specific causes come first, because gateways wrap them in
// vaguer messages of their own.
var messageRules = []rule{
	{"out-of-money", Quota, "The account is out of money or over its spending limit.",
		outOfMoney},
	{"context-overflow", ContextWindowExceeded, "The prompt does not fit the model's context.",
		anyOf(overflowsContext, promptFillsContext)},
	{"template-failed", InvalidRequest, "The model's chat template cannot render these messages.",
		templateFailed.unless(status(401, 403, 404, 429), isWebPage)},
	{"bad-parameter", InvalidRequest, "The provider rejects a parameter of the request.",
		badParameter.unless(status(401, 403, 404, 429), statusClass(5).and(describesServerFault), systemCallFailed, denied, modelNotFound, moderated, tooManyTokens, tooManyBytes)},
	{"limit-window", RateLimit, "A limit on requests or tokens over a period, or at once, has been reached.",
		anyOf(namesALimitWindow.unless(says("month * exceeded|reached|exhausted")), creditIsReserved, outOfMoneyForNow)},
	{"allowance-resets", RateLimit, "An allowance is used up for now, and renews by itself.",
		allowanceSpent.and(anyOf(statesWait, quotaMeansRate, statesResetTime, anyOf(namesAReset, isSubscriptionLimit).unless(monthly)))},
	{"allowance-spent", Quota, "The account's allowance is used up.",
		allowanceSpent.unless(overloaded, says("rate limit exceeded|rate limit reached|too many requests").unless(monthly, mentions("insufficient quota|billing details")))},
	{"moderation", ContentFilter, "A content filter blocked the request or its answer.",
		moderated.unless(overloaded, timedOut, isRateLimitBan, says(followedBy(account, disabled)))},
	{"output-limit", InvalidRequest, "The request asks for more output tokens than the model allows.",
		asksTooMuchOutput.unless(status(429), throttled)},
	{"too-many-tokens", ContextWindowExceeded, "The prompt has more tokens than the model accepts.",
		tooManyTokens.unless(status(402, 413, 429), throttled, codeSays("1039$"), overByteLimit)},
	{"too-many-bytes", RequestTooLarge, "The request, or a file in it, is larger than the provider accepts.",
		tooManyBytes.unless(overloaded)},
	{"asks-for-money", Quota, "The provider asks for payment, and does not mention a rate limit.",
		asksForMoney.unless(status(401), outageStatus)},
	{"out-of-resources", Server, "The server has run out of memory or disk space.",
		outOfResources},
	{"unloadable-model", NotFound, "The server cannot load this model's files.",
		cannotLoadModel.unless(status(503), timedOut, lostUpstream, suggestsLater, says("cancel|abort|busy|resources"))},
	{"overloaded", Server, "The provider is overloaded or not ready.",
		overloaded.unless(status(429).and(says("rate limit")), unavailableToCaller)},
	{"throttled", RateLimit, "The provider is limiting the rate of requests.",
		throttled},
	{"timed-out", Timeout, "The provider or its gateway timed out.",
		timedOut.unless(statusClass(4).and(malformed))},
	{"lost-upstream", Server, "A gateway lost its connection to the model.",
		lostUpstream.unless(statusClass(4).and(malformed))},
	{"unfetchable-file", InvalidRequest, "The provider cannot fetch a file that the request links to.",
		fetchesAFile.unless(status(429), statusClass(5).and(wrapped), status(401, 403, 404, 502, 503, 504).unless(wrapped))},
	{"no-such-model", NotFound, "The provider has no such model or route.",
		modelNotFound.unless(status(401, 403, 429), statesWait, statusClass(5).and(suggestsLater).unless(says("channel|渠道")), says("tool|not support$"))},
	{"denied", Auth, "The key is missing, wrong, or not allowed to do this.",
		anyOf(denied, unavailableToCaller).unless(status(402), isRateLimitBan, statusClass(5).and(says("database|cache")))},
	{"needs-payment", Quota, "The account's plan does not cover this request.",
		needsPayment.unless(status(401, 429), statusClass(5), statesWait)},
	{"malformed", InvalidRequest, "The provider cannot process the request as it is written.",
		malformed.unless(status(401, 402, 403, 404, 408, 413, 429, 503, 504), statesWait)},
}

// weakMessageRules match ambiguous messages, so a specific status takes precedence. The permanent ones
// also do not apply if the message says that the problem is temporary.
var weakMessageRules = []rule{
	{"sounds-too-long", ContextWindowExceeded, "The message suggests that the prompt is too long.",
		vagueStatus.and(suggestsLongPrompt).unless(saysTemporary)},
	{"sounds-signed-out", Auth, "The message suggests that credentials are missing or stale.",
		vagueStatus.and(asksToSignIn).unless(saysTemporary, says("thinking|thought"))}, // reasoning blocks have signatures too
	{"sounds-invalid", InvalidRequest, "The message suggests that a part of the request is invalid.",
		vagueStatus.and(suggestsInvalidRequest).unless(statesWait, saysTemporary, systemCallFailed, suggestsRetry.unless(statusClass(4)))},
	{"sounds-down", Server, "The message suggests that something at the provider is down.",
		anyOf(vagueStatus, status(403, 404).and(saysTemporary)).and(suggestsServerDown).unless(suggestsAChange)},
	// This is last because gateways report anything that they do not recognise as an internal error.
	{"crashed", Server, "The provider reports a fault of its own.",
		crashed.unless(status(401, 402, 403, 404, 429), statusClass(4).and(wrapped))},
}

var statusRules = []rule{
	{"stated-wait", RateLimit, "The provider says when to retry.",
		condition(statesWait).unless(status(401, 404, 408), statusClass(3), statusClass(5))},
	{"try-later", Server, "The provider asks for the same request later.",
		anyOf(suggestsLater.and(status(400)), suggestsRetry.and(anyOf(noStatus, status(400).and(codeSays("server error"))))).
			unless(suggestsAChange)},
	{"status-auth", Auth, "The status says that the caller is not allowed.", status(401, 403, 407, 451, 511)},
	{"status-payment", Quota, "The status says that payment is required.", status(402)},
	{"status-guardrail", ContentFilter, "The status is Portkey's for a request that a guardrail denied.", status(446)},
	{"status-not-found", NotFound, "The status says that the model or URL does not exist.", status(404, 405, 410)},
	{"status-redirect", NotFound, "The API is not at this URL; check the base URL.", statusClass(3)},
	{"status-too-large", RequestTooLarge, "The status says that the request is too large.", status(413, 414, 431)},
	{"status-throttled", RateLimit, "The status says that there are too many requests.", status(420, 429)},
	{"status-timeout", Timeout, "The status says that the request timed out.", status(408, 504, 522, 524, 598, 599)},
	{"status-passing", Server, "The status indicates a temporary conflict or a failed dependency.", status(409, 421, 423, 424, 425, 498, 499)},
	{"status-invalid", InvalidRequest, "The status says that the request is at fault.", anyOf(statusClass(4), status(501, 505))},
	{"status-server", Server, "The status says that the provider failed.", statusClass(5)},
}

// successStatusRules classify the remaining failures, which came with a 2xx.
var successStatusRules = []rule{
	{"blank-body", EmptyResponse, "The provider sent nothing.", isBlank},
	{"web-page", NotFound, "The URL serves a web page, not the API; check the base URL.", isWebPage},
	{"broke-off", Server, "The provider accepted the request and then failed.",
		anyOf(inStream, codeSays("finish error"), says("provider returned error|upstream|unknown error|something went wrong|an error occurred|unexpected error|unavailable|timeout"))},
}
