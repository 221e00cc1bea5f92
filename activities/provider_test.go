package activities

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestProviderDoesNotPrintItsKey(t *testing.T) {
	provider := Provider{APIKey: "hunter2-hunter2"}
	encoded, err := json.Marshal(provider)
	require.NoError(t, err)
	assert.NotContains(t, fmt.Sprintf("%v %+v %#v %s", provider, provider, provider, encoded), "hunter2")
}
