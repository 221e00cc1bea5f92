package tracing

import (
	"log/slog"
	"testing"

	"github.com/stretchr/testify/assert"
)

// This is tested without a call, since a mistake would send spans to the exporter's default port.
func TestNothingIsTracedWithoutAUsableEndpoint(t *testing.T) {
	for endpoint, isRefused := range map[string]bool{"": false, "collector:4318": true, "http://[": true} {
		t.Setenv("OTEL_SDK_DISABLED", "")
		t.Setenv("OTEL_TRACES_EXPORTER", "otlp")
		t.Setenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "")
		t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", endpoint)
		interceptors, flush, err := TakeSettings().Start("test", slog.New(slog.DiscardHandler))
		flush()
		assert.Empty(t, interceptors, endpoint)
		assert.Equal(t, isRefused, err != nil, endpoint)
	}
}
