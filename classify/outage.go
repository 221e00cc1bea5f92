package classify

// These conditions match messages about a problem at the provider. See [phrase] for the notation.
var (
	overloaded = mentions(
		"overload|over capacity|at capacity|no capacity|out of capacity|insufficient capacity|too busy|saturated",
		near(serverPart+"|function$|deployment|endpoint", "degraded"), "model$ + is degraded", "degraded state|degraded mode|currently degraded|temporarily degraded",
		"capacity + exceeded|exhausted|reached",
		"high|heavy|unusual|peak|due to * demand|traffic|load$", "demand|traffic|load$ + high$", followedBy(serverPart+"|model|slots", "busy"),
		"queue * full|exceeded", "no slot|no healthy upstream|insufficient system resource",
		"temporarily unavailable|temporarily not available|temporarily offline|service unavailable|service is unavailable|under maintenance",
		"loading model|currently loading|model is loading|still loading|warming up|starting up|cold start|scaling up|is not ready|model not ready|model reloaded",
		"model$ * unloaded",
		"繁忙|饱和|过载|拥挤|访问量过大|暂时不可用|暂不可用|维护中|资源不足|排队|算力", "负载 * 过高|较高|上限",
	)
	// "Unavailable" is not an outage if it applies only to this caller.
	unavailableToCaller = says("unavailable|not available + for$|to$|in$ + "+account+"|"+place).unless(saysTemporary, statusClass(5))

	outOfResources = says("out of memory|failed to allocate|no space left|too many open files", "disk * full|space")
	lostUpstream   = anyOf(networkFailed, noUpstreamResponse, systemCallFailed, checkerIsDown,
		saysOnly("terminated", "aborted", "eof", "fetch failed", "connection error"),
		codeSays(closelyFollowedBy(upstream, "unavailable|unreachable|connect|disconnect"), "do request failed|bad gateway|network error").unless(outageStatus))
	// A gateway that got no response knows nothing about the request, whatever status it sends.
	noUpstreamResponse = says(
		cannot+" + get$|getting|receiv|read|obtain|fetch|retriev + response|answer|reply|stream + from + "+upstream,
		cannot+" + get$|getting|receiv|read|obtain|fetch|retriev + "+upstream+" + response|answer|reply|stream",
		cannot+" + reach|contact|connect|dial|communicat|talk + "+upstream, cannot+" + forward|proxy|relay + request|upstream",
		"no$|empty|incomplete|truncated|invalid|malformed + response|reply|answer + from|received from + "+upstream,
		closelyFollowedBy(upstream, "not respond|failed to respond|not answer|not reply|stopped responding|no response|hung up|went away|"+
			"unreachable|not reachable|not be reached|无响应|未响应|不可达|空响应|断开"),
		upstream+" + returned|sent$|gave + empty response|empty body|empty reply|no response|no data|nothing",
		"upstream|backend + returned|sent$|gave + unexpected|invalid|malformed + response|reply",
		"stream$|response$ + ended|closed|cut off + before|premature|early|without",
		closelyFollowedBy(upstream, "connection|连接")+" + "+failed, "无法连接",
	).unless(says("image|file$|url$|mcp$|webhook"))
	// An operating system's "invalid argument" or "permission denied" is not about the request.
	systemCallFailed = anyOf(
		matches(": ", `\b(?:connect|dial|bind|accept|read|write|sendto|recvfrom|[gs]etsockopt): (?:invalid argument|permission denied|operation not|protocol not|address |cannot assign|no route|network is|host is)`),
		says("errno 22$|os error 22$|einval$|ehostunreach|enetunreach|eai again|epipe$"),
	)
	// If a check could not run, nothing is known about the key, account or content that it was to check.
	checkerIsDown = inOneClause(says(checkSubject + " + service|server|system|backend|database|store$|provider|lookup|服务|系统 + " +
		down + "|unavailable|not available|temporarily|timed out|timeout|不可用|超时|繁忙")).unless(unavailableToCaller)
	lookupFailed = says(
		checkSubject+" + lookup|query|service|backend|database|查询|服务 + "+failed,
		cannot+" + look|query|fetch|retriev|load$|read$|check|verif|validat|查询|获取 + "+checkSubject,
	)

	describesAnOutage = anyOf(overloaded, outOfResources, timedOut, lostUpstream, lookupFailed, saysTemporary, statesWait, says(followedBy(serverPart+"|model$|deployment", down)))
	// These causes are permanent even if a gateway wraps them in words about an outage.
	clearlyPermanent = anyOf(balanceSpent, overBudget, overflowsContext, templateFailed, moderated, says("no available channel|无可用渠道"))

	networkFailed = says(
		"connection|socket * reset|refused|closed|aborted|lost|terminat|hang up|attempts failed|broken", "closed|lost|dropped + connection",
		"connect error|econnreset|econnrefused|broken pipe|unexpected eof|dial tcp|read tcp|write tcp|server disconnected|network error|bad gateway",
		"failed to|unable to|cannot|could not|not$ * connect to|reach database|reach the",
		"stream * interrupted|disconnected|terminated|ended unexpectedly|closed before", "post http * eof$",
		"upstream * closed|reset|unreachable|unavailable|disconnect", "error sending request|type error fetch failed",
		"name resolution|no such host|circuit breaker|payload is not completed|incomplete chunked read",
		"网络错误|网络异常|连接失败|连接中断|连接被",
	)
	// The word "timeout" alone is not enough, because under a 4xx it usually names a parameter.
	timedOut = anyOf(
		says("timed out|deadline exceeded|deadline expired|etimedout|超时", "respon * in time$",
			"request|gateway|upstream|read$|idle|stream|connect|handshake|i o$ * timeout|time out", "timeout occurred|timeout error|timeout exceeded|timeout while|timeout when|timeout during"),
		codeSays("timeout|timed out|deadline exceeded"),
	)
	// The request was valid, but the model's output was not.
	badGeneration = anyOf(codeIs("malformed_tool_call", "unexpected_tool_call"),
		mentions("tool use failed|output parse failed|json validate failed|tool call validation failed|malformed function call"))
	crashed = says(
		"internal server error|internal error|internal failure|server had an error|server error|encountered an unexpected error|model has crashed|model crashed|unexpectedly stopped",
		"内部错误|内部异常|服务异常|系统异常|系统错误|服务器错误",
	)
	suggestsServerDown = anyOf(
		says(followedBy(serverPart+"|model$|endpoint|模型", down), near(temporary, failed+"|unavailable|not available"),
			"no$ + "+serverPart+" + available", "no available + "+serverPart,
			"currently unavailable", followedBy(serverPart, "empty response|exhausted"),
			"outage|on our end|on our side|our fault|database connection|unexpected error|cuda error"),
		says(closelyFollowedBy(serverPart, "unavailable|not available")).unless(says("unavailable for|not available for")),
		// A message that ends in "failed" has no cause from the upstream, or the gateway would quote it.
		endsWith("failed", "failure", "backend error", "失败").
			and(says(followedBy("upstream|provider|backend|上游", failed))).unless(wrapped, namesAField),
		says(followedBy(serverPart, failed)).and(suggestsRetry),
	)

	suggestsLater = says(
		"try again|retry|try your request again|check back|come back|try$ * later|shortly|soon|in a moment|in a few",
		"right now|at the moment * retry|try again", "稍后|稍候",
	)
	suggestsRetry   = anyOf(suggestsLater, says("please + retry|try again", "you can retry|请重试"))
	suggestsAChange = says("use$|choose|select|pick$ + another|different|newer", "fix it|correct it|adjust your|modify your|that support|for your account")
	saysTemporary   = anyOf(suggestsLater, says(temporary))
)
