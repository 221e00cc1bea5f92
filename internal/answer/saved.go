package answer

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	// maxHead bounds the status lines and headers of a saved response.
	maxHead = 256 << 10
	// maxPasted is how much of the input is cleared of what a terminal adds.
	maxPasted = 512 << 10
)

var (
	statusLine = regexp.MustCompile(`(?i)^HTTP/\d(?:\.\d)?[ \t]+([1-9]\d\d)(?:\s|$)`)
	headerLine = regexp.MustCompile("^([\\w!#$%&'*+.^`|~-]+)[ \t]*:(.*)$")
)

// NoStatusLineError means that a text is not an HTTP response. It may be a bare body or a line from a log.
type NoStatusLineError struct {
	// Text is the start of the input, without curl's command line and progress meter.
	Text string
}

func (e *NoStatusLineError) Error() string {
	if e.Text == "" {
		return "not an HTTP response: it is empty"
	}
	line, _, _ := strings.Cut(e.Text, "\n")
	return fmt.Sprintf("not an HTTP response: it starts with %.40q, not a status line such as \"HTTP/1.1 429\" (save it with curl -i)", strings.TrimSpace(line))
}

// ParseSaved reads an HTTP response as curl -i saves it or a person copies it from a terminal. Interim,
// proxy and redirect blocks before the last are skipped. The body is the rest of the input, read on
// demand: curl has already undone the framing and encoding that the headers describe.
func ParseSaved(saved io.Reader) (*http.Response, error) {
	saved = transform.NewReader(saved, unicode.BOMOverride(transform.Nop))
	start, err := io.ReadAll(io.LimitReader(saved, maxPasted))
	if err != nil {
		return nil, err
	}
	output, hasStatusLine := trimTerminal(string(start))
	if !hasStatusLine {
		return nil, &NoStatusLineError{output}
	}
	p := &savedParser{in: bufio.NewReader(io.MultiReader(strings.NewReader(output), saved))}
	for {
		resp, err := p.readHead()
		if err != nil {
			return nil, err
		}
		if p.anotherHeadFollows() {
			continue
		}
		if resp.StatusCode < http.StatusOK {
			return nil, fmt.Errorf("the response ends after its interim status %d", resp.StatusCode)
		}
		if start, _ := p.in.Peek(2); string(start) == "\x1f\x8b" {
			return nil, errors.New("the body is compressed: save it with curl --compressed")
		}
		for _, stale := range []string{"Content-Length", "Transfer-Encoding", "Content-Encoding"} {
			resp.Header.Del(stale)
		}
		resp.Body, resp.ContentLength = io.NopCloser(p.in), -1
		return resp, nil
	}
}

type savedParser struct {
	in        *bufio.Reader
	headBytes int
}

func (p *savedParser) readHead() (*http.Response, error) {
	p.skipBlanks()
	line, err := p.readLine()
	match := statusLine.FindStringSubmatch(line)
	switch {
	case err != nil:
		return nil, err
	case match == nil:
		return nil, fmt.Errorf("%.40q is not a status line", line)
	case strings.Contains(line, "\r"):
		return nil, errors.New("its lines end in a bare carriage return: save it with LF or CRLF line ends")
	}
	status, _ := strconv.Atoi(match[1]) // three digits
	resp := &http.Response{StatusCode: status, Status: strings.TrimSpace(match[1] + " " + http.StatusText(status)), Header: http.Header{}}
	return resp, p.readHeaders(resp.Header)
}

// readHeaders reads up to a blank line, or to JSON or HTML pasted without one.
func (p *savedParser) readHeaders(header http.Header) error {
	for last := ""; ; {
		next, _ := p.in.Peek(1)
		if strings.ContainsAny(string(next), "{[<") {
			return nil
		}
		folded := last != "" && strings.ContainsAny(string(next), " \t")
		line, err := p.readLine()
		if line == "" || err != nil {
			return err
		}
		switch match := headerLine.FindStringSubmatch(line); {
		case match != nil:
			last = http.CanonicalHeaderKey(match[1])
			header.Add(last, strings.TrimSpace(match[2]))
		case folded:
			header[last][len(header[last])-1] += " " + line
		default:
			return fmt.Errorf("%.40q is not a header: a blank line must come before the body", line)
		}
	}
}

// readLine returns the next line without the blanks around it, or "" at the end of the input.
func (p *savedParser) readLine() (string, error) {
	var line []byte
	for p.headBytes <= maxHead {
		part, err := p.in.ReadSlice('\n')
		line, p.headBytes = append(line, part...), p.headBytes+len(part)
		if errors.Is(err, io.EOF) {
			err = nil
		}
		if !errors.Is(err, bufio.ErrBufferFull) {
			return strings.TrimSpace(string(line)), err
		}
	}
	return string(line), fmt.Errorf("the headers are longer than %d KiB", maxHead>>10)
}

func (p *savedParser) skipBlanks() {
	for ; p.headBytes <= maxHead; p.headBytes++ {
		if next, _ := p.in.Peek(1); !strings.ContainsAny(string(next), " \t\r\n") {
			return
		}
		_, _ = p.in.Discard(1) // just peeked
	}
}

func (p *savedParser) anotherHeadFollows() bool {
	next, _ := p.in.Peek(64)
	return statusLine.MatchString(strings.TrimSpace(string(next)))
}
