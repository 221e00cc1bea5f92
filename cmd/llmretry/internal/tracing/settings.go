// Package tracing exports the binary's traces over OTLP, as OpenTelemetry's
// standard environment variables say.
package tracing

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"

	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
)

const exporterVariable = "OTEL_TRACES_EXPORTER"

// Settings are the variables that OpenTelemetry's Go SDK leaves to the program.
// It reads the others itself. The zero value exports nothing.
type Settings struct {
	endpoint, protocol string
	exporters          []string
}

// TakeSettings reads the environment, and removes OTEL_TRACES_EXPORTER from it. Given
// that variable, the embedded Temporal server exports its own spans or refuses to start.
func TakeSettings() Settings {
	exporters := strings.ToLower(cmp.Or(variable(exporterVariable), "otlp"))
	_ = os.Unsetenv(exporterVariable) // it fails only for a bad name
	if exporters == "none" || strings.EqualFold(variable("OTEL_SDK_DISABLED"), "true") {
		return Settings{}
	}
	return Settings{
		endpoint:  cmp.Or(variable("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"), variable("OTEL_EXPORTER_OTLP_ENDPOINT")),
		protocol:  strings.ToLower(cmp.Or(variable("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL"), variable("OTEL_EXPORTER_OTLP_PROTOCOL"))),
		exporters: strings.Split(strings.ReplaceAll(exporters, " ", ""), ","),
	}
}

func variable(name string) string { return strings.TrimSpace(os.Getenv(name)) }

// exporter does not connect until there is something to send.
func (s Settings) exporter(ctx context.Context) (sdktrace.SpanExporter, error) {
	if !slices.Contains(s.exporters, "otlp") {
		return nil, fmt.Errorf("%s must be otlp or none", exporterVariable)
	}
	// The exporters would replace an endpoint that they cannot parse with their default.
	if u, err := url.Parse(s.endpoint); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return nil, errors.New("the OTLP endpoint must be a URL that starts with http:// or https://")
	}
	switch s.protocol {
	case "", "http/protobuf":
		return otlptracehttp.New(ctx)
	case "grpc":
		return otlptracegrpc.New(ctx)
	default:
		return nil, fmt.Errorf("the OTLP protocol must be http/protobuf or grpc, not %q", s.protocol)
	}
}
