package provider

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

// Every JWT starts alike, and so do the keys of some providers.
func TestSecretsThatStartAlikeAreEachHiddenWhole(t *testing.T) {
	const first, second = "eyJ0eXAiOiJKV1Qi.first.0123456789", "eyJ0eXAiOiJKV1Qi.second.98765"
	r := newRedactor([]string{first, second}, nil)
	assert.Equal(t, "[redacted], [redacted], [redacted]…", r.message(first+", "+second+", "+second[:24]+"…"))
}
