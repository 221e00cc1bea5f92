package classify

// These are groups of terms in English and Chinese. The conditions in wording.go and outage.go pair a
// subject, such as "balance", with a state, such as "exhausted", so they also match sentences that no
// provider has sent before. See [phrase] for the notation.

// Subjects.
const (
	money     = "balance$|credit$|credits|fund$|funds|wallet|money|余额|餘額|积分|点数|资源包"
	spending  = "budget$|spend$|spending|cost limit|credit limit|billing limit|hard limit|预算|消费上限|消费限额"
	plan      = "subscription|your plan|current plan|coding plan|token plan|free plan|trial$|membership|your package|resource package|token pack|套餐|订阅|会员|试用"
	payment   = "payment|card$|invoice|billing|支付|付款|账单"
	allowance = "quota|allowance|allocation|allotment|usage limit|plan limit|free limit|inference limit|额度|額度|配额"

	// shortPeriod lists the periods after which a limit resets soon enough to wait for.
	shortPeriod = "per min|per sec|per hour|per day|per week|hourly|daily|weekly|today|tomorrow|this minute|this hour|this week|" +
		"hour limit|hour usage|hour window|hours window|5 hour|5h$|1h$|24h$|24 hour|" +
		"每分钟|每秒|每小时|每日|每天|每周|本周|今日|今天|当日|明天|明日|分钟内|小时"
	calls = "request|req$|call$|calls|queries|connections|sending|traffic|请求|請求|调用|访问"

	prompt = "prompt|input$|inputs|messages|conversation|history|context$|text$|sequence|输入|提示词|文本|消息|对话|上下文"
	// contextWindow lists names for the space that a prompt must fit in.
	contextWindow = "context length|context window|context size|context limit|context space|model context|model s context|" +
		"max model len|max seq len|n ctx|kv cache size|上下文"
	upload = "request|payload|entity|body|upload|image|file$|pdf$|attachment|document|audio|video|请求体|文件|图片"

	requestPart = "param|argument|field|propert|message|role$|roles|content$|prompt|input$|tool|function call|schema|grammar|" +
		"response format|temperature|top p$|top k$|penalty|logprobs|stop$|max tokens|effort|streaming|image|audio|request body|" +
		"参数|字段|消息|角色|请求体|图片|取值"
	// apiField lists the parts that only a request has. It omits words such as "argument" and "input", which
	// also appear in a server's internal errors.
	apiField = "param|messages|role$|roles|tool|function call|function name|function declaration|function response|schema|grammar|" +
		"response format|temperature|top p$|top k$|penalty|logprobs|max tokens|max output tokens|max completion tokens|effort|" +
		"thought signature|reasoning content|prefill|template|jinja|image|audio|request body|" + turn + "|参数"
	turn = "system message|system prompt|system role|user message|user role|user turn|user query|assistant message|assistant role|" +
		"assistant turn|tool message|tool role|developer message|developer role|message role|last message|first message"
	byteUnit = "byte|kb$|mb$|gb$|ki b$|mi b$|gi b$|kib$|mib$|gib$|kilobyte|megabyte|gigabyte|字节"

	model = "model$|deployment|模型"

	secret = "api key|apikey|api token|access token|auth token|bearer token|security token|refresh token|oauth|jwt$|credential|" +
		"subscription key|secret key|access key|your key|this key|the key$|令牌|密钥|秘钥|凭证"
	account = "account|organization|project|workspace|your ip$|账号|账户|帐号|用户"
	place   = "location|country|countries|region|territory|地区|国家"

	moderationTerm = "safety|moderation|guardrail|content filter|content polic|usage polic|content review|usage guidelines|community guidelines|" +
		"risk control|安全策略|风控|审核|审查|法律法规"

	// serverPart is anything that runs on the provider's side.
	serverPart = "server|service|system|backend|upstream|provider|worker|engine|runner|instance|replica|node$|cluster|database|" +
		"inference|gpu|服务|系统|上游|后端|节点|引擎"
	// upstream is anything that a gateway forwards a request to.
	upstream = "upstream|provider|backend|origin$|server|service|host$|peer$|remote|worker|runner|model$|上游|后端|渠道|供应商|服务"
	// checkSubject is anything that a provider checks before it serves a request.
	checkSubject = money + "|" + payment + "|" + allowance + "|budget|subscription|entitlement|account|auth|identity|key$|keys$|token$|" +
		"credential|permission|moderation|safety|filter|guardrail|计费|鉴权|认证|审核"
	// internals are a server's own data structures, which the caller does not control.
	internals = "tensor|chunk|input batch|kv cache|logits|slot$"
)

// States.
const (
	spent = "exhausted|depleted|used up|used all|fully consumed|been spent|run out|ran out|insufficient|not enough|not sufficient|" +
		"不足|不够|用尽|用完|耗尽"
	exceeded = "exceed|reached|reaching|hit$|crossed|超过|超出|已超|已达|达到"
	lacking  = "no$|zero|out of|not have any|not have enough|not have sufficient|negative|没有|无可用"
	expired  = "expired|has ended|is over$|lapsed|inactive|not active|到期|过期|失效|已结束"

	tooBig   = "too long|too large|too big|too much text|过长|太长|超长|过大|太大|太多"
	moreThan = "exceed|longer than|larger than|greater than|more than|over the|above the|beyond|not fit|overflow|超过|超出|大于|超限"
	tooFast  = "too frequent|too quickly|too fast|too rapid|too often|过快|太快|过多|太多"

	wrong = "invalid|not valid|not a valid|incorrect|wrong|illegal|malformed|corrupt|unrecognized|unrecognised|not recognized|not recognised|" +
		"无效|错误|有误|非法|不合法|不正确"
	absent     = "missing|required|not set|not provided|not supplied|not configured|must be set|缺少|缺失|未提供|未配置"
	constraint = "must$|should be|has to|have to|needs to|can only|cannot be|cannot have|cannot contain|not allowed|not permitted|" +
		"incompatible|not compatible|mutually exclusive|out of range|out of bounds|is empty|duplicate|requires|必须|不能|不允许|超出范围"
	retired = "not found|not exist|decommissioned|deprecated|retired|discontinued|sunset|shut down|end of life|end of its life|been removed|" +
		"no longer available|no longer supported|no longer exist|no longer offered|no longer served|no longer accessible|" +
		"not deployed|not installed|不存在|未找到|下线|下架|已停用"
	disabled = "disabled|deactivated|suspended|banned|blocked|locked|frozen|terminated|restricted|revoked|禁用|封禁|停用|冻结|暂停"

	refused = "violat|against|blocked|rejected|declined|flagged|filtered|refused|withheld|triggered|违反|拦截|触发|不符合|不通过|未通过"
	illicit = "inappropriate|unsafe|sensitive|prohibited|harmful|nsfw|disallowed|banned|illicit|objectionable|不当|违法|不良"

	down = "down$|offline|unhealthy|unreachable|not respond|unresponsive|crashed|died|exited|restarting|shutting down|initializing|" +
		"being deployed|无响应|重启|升级|宕机|开小差|加载中"
	failed    = "fail|error|fault|exception|失败|异常|错误|故障"
	cannot    = "fail|unable to|cannot|could not|can not|error|无法|未能"
	temporary = "temporar|transient|momentar|intermittent|right now|at the moment|暂时|暂不|临时"
)
