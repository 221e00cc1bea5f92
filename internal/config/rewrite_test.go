package config

import (
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/llmretry/llmretry/policy"
)

const targets = `failover: # in order
  # The cheap one.
  - provider: a   # ours
    # Mind the price.
    model: 'small'  # for now

  - {provider: b, model: big}  # dear
  # - {provider: c}
`

const wrapped = `fallback:
  keywords: [  # seen in May
    a,  # first
    # About b.
    b   # second
  ]  # no more

  stock_keywords: [x, y,
    z]
`

func rewritten(t *testing.T, text, patch string) (string, error) {
	t.Helper()
	base := File{Policy: policy.Default()}
	says, err := base.over([]byte(text))
	require.NoError(t, err)
	p, err := says.Policy.Patch([]byte(patch))
	require.NoError(t, err)
	after, err := base.rewrite([]byte(text), p)
	return string(after), err
}

func TestRewriteKeepsCommentsAndLayout(t *testing.T) {
	for name, c := range map[string]struct{ before, patch, after string }{
		"a target's model": {
			targets, `{"failover":[{"provider":"a","model":"tiny"},{"provider":"b","model":"big"}]}`,
			strings.Replace(targets, "'small' ", "'tiny'  ", 1),
		},
		"a flow target's model": {
			targets, `{"failover":[{"provider":"a","model":"small"},{"provider":"b","model":"top"}]}`,
			strings.Replace(targets, "big", "top", 1),
		},
		"one target removed and another changed": {
			"failover:\n- {provider: a} # one\n- {provider: b, model: x} # two\n", `{"failover":[{"provider":"b","model":"y"}]}`,
			"# one\nfailover:\n- {provider: b, model: y} # two\n",
		},
		"targets swapped": {
			"failover:\n- model: a # one\n- model: b # two\n", `{"failover":[{"model":"b"},{"model":"a"}]}`,
			"failover:\n- model: b # two\n- model: a # one\n",
		},
		"a removed item": {
			"hold:\n  codes:\n    # Billing.\n    - QUOTA # ask Ann\n    - AUTH\n", `{"hold":{"codes":["AUTH"]}}`,
			"hold:\n  # Billing.\n  # ask Ann\n  codes:\n    - AUTH\n",
		},
		"an emptied list": {
			"hold:\n  codes:\n    - QUOTA # ask Ann\n  timeout: 1h\n", `{"hold":{"codes":[]}}`,
			"hold:\n  # ask Ann\n  codes: []\n  timeout: 1h\n",
		},
		"an item in lower case": {
			"hold:\n  codes:\n  - quota # ask Ann\n", `{"hold":{"codes":["QUOTA","AUTH"]}}`,
			"hold:\n  codes:\n  - QUOTA # ask Ann\n  - AUTH\n",
		},
		"a gap in a list": {
			"hold:\n    codes:\n      - QUOTA\n\n      # Keys.\n      - AUTH\n", `{"hold":{"codes":["SERVER","QUOTA","AUTH"]}}`,
			"hold:\n    codes:\n      - SERVER\n      - QUOTA\n\n      # Keys.\n      - AUTH\n",
		},
		"a flow list with comments": {
			wrapped, `{"fallback":{"keywords":["a","b","c"]}}`,
			"fallback:\n  # seen in May\n  keywords: [a, # first\n    # About b.\n    b,  # second\n    c] # no more\n\n  stock_keywords: [x, y,\n    z]\n",
		},
		"a key after wrapped lists": {wrapped, `{"fallback":{"jitter":0}}`, wrapped + "  jitter: 0\n"},
		"a value below its key": {
			"retry:\n  jitter: # why\n    0.2 # how much\n", `{"retry":{"jitter":0.3}}`,
			"retry:\n  # why\n  jitter: 0.3 # how much\n",
		},
		"CRLF in a list": {
			"hold:\r\n  codes:\r\n    # Billing.\r\n    # Ask Ann.\r\n    - QUOTA\r\n", `{"hold":{"codes":["QUOTA","AUTH"]}}`,
			"hold:\r\n  codes:\r\n    # Billing.\r\n    # Ask Ann.\r\n    - QUOTA\r\n    - AUTH\r\n",
		},
		"an automatic value": {"outage:\n  timeout: 2h # long\n", `{"outage":{"timeout":null}}`, "outage:\n  timeout: null # long\n"},
		"an empty document":  {"---\n# c\n...\n", `{"enabled":false}`, "---\n# c\nenabled: false\n...\n"},
		"a stray quote":      {"fallback: {keywords: [a \"b]} # c\n", `{"fallback":{"jitter":0}}`, "fallback: {keywords: [a \"b], jitter: 0} # c\n"},
		"quotes":             {"retry:\n  max_delay: \"9s\"\n", `{"retry":{"max_delay":"8s"}}`, "retry:\n  max_delay: \"8s\"\n"},
		"a # in a string":    {"fallback:\n  keywords:\n  - 'a #b'\n  - don't # c\n  - d\n", `{"fallback":{"keywords":["d"]}}`, "fallback:\n  # c\n  keywords:\n  - d\n"},
		"a control code":     {"# c\n", `{"fallback":{"keywords":["a\u007fb"]}}`, "# c\nfallback:\n  keywords: [\"a\\x7Fb\"]\n"},
		"an aliased section": {"retry: &r\n  jitter: 0\nfallback: *r # same\n", `{"fallback":{"jitter":1}}`, "retry: &r\n  jitter: 0\nfallback:    # same\n  <<: *r\n  jitter: 1\n"},
	} {
		t.Run(name, func(t *testing.T) {
			after, err := rewritten(t, c.before, c.patch)
			require.NoError(t, err)
			assert.Equal(t, c.after, after)
		})
	}
}

func TestRewriteNamesWhyItRefuses(t *testing.T) {
	const shared = "failover: [{model: &m big}]\npacing:\n  limits: [{model: *m, max_concurrent: 1}]\n"
	for patch, cause := range map[string]string{
		`{"failover":[{"model":"small"}]}`: "failover: an anchor shares it with providers, pacing or rules",
		`{"failover":[]}`:                  "unknown anchor 'm'",
	} {
		_, err := rewritten(t, shared, patch)
		require.ErrorIs(t, err, ErrBroken)
		assert.ErrorContains(t, err, cause)
	}
}

func TestRewriteCannotUnsetTheProgramsOutageTimeout(t *testing.T) {
	base := File{Policy: policy.Default()}
	base.Policy.Outage.Timeout = new(policy.Duration(0))
	_, err := base.rewrite([]byte("outage: {timeout: 2h}\n"), policy.Default())
	var faults policy.FieldErrors
	require.ErrorAs(t, err, &faults)
	assert.Equal(t, "outage.timeout", faults[0].Field)
}

func TestEveryCommentSurvivesAnyLists(t *testing.T) {
	const providers = "providers:\n   a:   {base_url: 'http://127.0.0.1:1'}   # near\n\n"
	layouts := []string{
		providers + targets + "\n" + wrapped,
		"---\n" + providers + "retry: &r # shared\n    jitter: 0.2 # low\n    max_retries: 1\nfallback: # also\n    <<: *r\n    keywords:\n    - a # first\n\n    # About b.\n    - b\n    # - c\n...\n",
		providers + "fallback: { # flow\n  jitter: 0, # none\n  keywords: [a, b] # two\n} # end\nfailover:\n    - # dash\n      model: small\n      # foot\n\n    - provider: b # last\n",
		providers + "fallback:\n  keywords: | # words\n    a\n\n    b\n# Later.\nfailover:\n  # none yet\nretry:\n  # nor here\n",
	}
	comments := regexp.MustCompile(`# [^\r\n]*`)
	base := File{Policy: policy.Default()}
	target := rapid.Custom(func(t *rapid.T) policy.Target {
		return rapid.SampledFrom([]policy.Target{{Provider: "a", Model: "small"}, {Provider: "b", Model: "big"}, {Provider: "b"}, {Model: "small"}}).Draw(t, "target")
	})
	rapid.Check(t, func(t *rapid.T) {
		newline := rapid.SampledFrom([]string{"\n", "\r\n"}).Draw(t, "newline")
		original := strings.ReplaceAll(rapid.SampledFrom(layouts).Draw(t, "layout"), "\n", newline)
		text := []byte(original)
		for range 3 {
			p := policy.Default()
			p.Retry.Jitter = rapid.SampledFrom([]float64{0.1, 0.2}).Draw(t, "jitter")
			p.Fallback.Keywords = rapid.SliceOfNDistinct(rapid.SampledFrom([]string{"a", "b", "c"}), 0, 3, rapid.ID).Draw(t, "keywords")
			p.Failover = rapid.SliceOfN(target, 0, 3).Draw(t, "failover")

			next, err := base.rewrite(text, p)
			require.NoError(t, err, "%s", text)
			text = next
			says, err := base.over(text)
			require.NoError(t, err)
			require.Equal(t, p, says.Policy)
			require.ElementsMatch(t, comments.FindAllString(original, -1), comments.FindAllString(string(text), -1))
			require.Contains(t, string(text), strings.ReplaceAll(providers, "\n", newline))
			require.Equal(t, strings.Count(string(text), "\n"), strings.Count(string(text), newline))
		}
	})
}

func TestAnyPolicySurvivesARewrite(t *testing.T) {
	base := File{Policy: policy.Default()}
	word := rapid.OneOf(rapid.StringMatching(`[a-z]([ :#,'"\[\]{}&*!|>%@\\\n-]{0,3}[a-z稍])?`), rapid.SampledFrom([]string{"null", "~", "true", "1e3", "<<", "#"}))
	rapid.Check(t, func(t *rapid.T) {
		text := []byte(HandWritten)
		for range 2 {
			p := policy.Default()
			p.Retry.Mode = rapid.SampledFrom([]policy.Mode{policy.Any, policy.Whitelist, policy.Blacklist}).Draw(t, "mode")
			p.Retry.Jitter = rapid.Float64Range(0, 1).Draw(t, "jitter")
			p.Retry.InitialDelay = policy.Duration(rapid.Int64Range(1e6, 1e11).Draw(t, "initial"))
			p.Retry.MaxDelay = p.Retry.InitialDelay * policy.Duration(rapid.IntRange(1, 2).Draw(t, "times"))
			p.Fallback.Keywords = rapid.SliceOfN(word, 0, 3).Draw(t, "keywords")
			p.Failover = []policy.Target{{Model: word.Draw(t, "model")}}

			var err error
			text, err = base.rewrite(text, p)
			require.NoError(t, err)
			says, err := base.over(text)
			require.NoError(t, err)
			require.Equal(t, p, says.Policy)
			for _, comment := range []string{"# Our config.", "# the usual one", "# Not too many.", "# was 5", "# ours", "# more to come", "# for now", "# The end."} {
				require.Equal(t, 1, strings.Count(string(text), comment), "%s in\n%s", comment, text)
			}
		}
	})
}
