package answer

import (
	"regexp"
	"strings"
)

// These patterns match what a terminal shows around a response.
var (
	// curlCommand captures the prompt, and follows quotes and backslashes to the command's last line.
	curlCommand = regexp.MustCompile(`^(.*[$#>%❯] )?curl(?:\.exe)? (?s:'[^']*'|"(?:\\.|[^"\\])*"|\\\r?.|[^\n'"])*\n`)
	// A row of the progress meter ends without a newline, so the response may start on the same line.
	progressMeter = regexp.MustCompile(`(?m)^ *(?:% Total +% Received|Dload +Upload) .*\n|` +
		`(?:^|\r) *\d{1,3}(?: +[\d.]+[kMG]?){7}(?: +[-\d]+:[-\d:]+){0,3} +[\d.]+[kMG]?(?:\r?\n)?`)
	firstStatusLine = regexp.MustCompile(`(?im)^[ \t]*(< )?HTTP/\d(?:\.\d)?[ \t]+[1-9]\d\d(?:\s|$)`)
	// verboseMarks are the prefix that curl -v gives to headers, and its remarks on the connection.
	verboseMarks = regexp.MustCompile(`(?m)^< |^<\r?$|(?:^\* |\* Connection #|^[{}] \[\d+ bytes data\]).*\n?`)
)

// trimTerminal removes the command, prompts and progress meter from curl's output. If there
// is a status line, the result starts there.
func trimTerminal(text string) (output string, hasStatusLine bool) {
	text = strings.TrimLeft(text, " \t\r\n")
	if command := curlCommand.FindStringSubmatch(text); command != nil {
		text = text[len(command[0]):]
		if prompt := strings.TrimSpace(command[1]); prompt != "" {
			text = strings.TrimSuffix(strings.TrimRight(text, " \r\n"), prompt)
		}
	}
	text = progressMeter.ReplaceAllString(text, "")
	match := firstStatusLine.FindStringSubmatchIndex(text)
	if match == nil {
		return strings.TrimLeft(text, " \t\r\n"), false
	}
	text = strings.TrimLeft(text[match[0]:], " \t")
	if verbose := match[2] >= 0; verbose {
		text = verboseMarks.ReplaceAllString(text, "")
	}
	return text, true
}
