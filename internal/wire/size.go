package wire

import (
	"fmt"
	"regexp"

	"github.com/llmretry/llmretry/classify"
)

const (
	// LogRoom is what a payload needs beside an answer, for the call's attempt log.
	LogRoom = 256 << 10
	// AlwaysFits is the largest answer that a stock server stores without external storage.
	AlwaysFits = 2<<20 - LogRoom
	// SizeErrorType is the type of the error with which the Go SDK fails an activity whose result is too large.
	SizeErrorType = "payloadSizeError"
)

// Unstorable is the failure of a request or an answer that Temporal has refused. A size of 0 is unknown.
func Unstorable(what string, size int) *classify.Failure {
	measured := "over the server's limit once encoded"
	if size > 0 {
		measured = fmt.Sprintf("%d bytes", size)
	}
	return Refused(classify.RequestTooLarge, "%s is %s, which is too large for Temporal to store; "+
		"make it smaller, or set ExternalStorage on the Temporal clients of the caller and the workers", what, measured)
}

// The server, the SDK and gRPC each refuse a size in words only.
var tooLarge = regexp.MustCompile(`exceeds size limit|Blob data size exceeds limit|TMPRL1103|larger than max`)

// IsTooLarge reports whether err is Temporal's refusal of a payload's size.
func IsTooLarge(err error) bool { return tooLarge.MatchString(err.Error()) }
