package tracing

import (
	"context"
	"log/slog"
	"time"

	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	semconv "go.opentelemetry.io/otel/semconv/v1.41.0"
	"go.temporal.io/sdk/contrib/opentelemetry"
	"go.temporal.io/sdk/interceptor"
)

// flushTimeout is the longest that a collector can delay the exit.
const flushTimeout = 2 * time.Second

// Start returns the interceptors for a Temporal client, which are none without an endpoint.
// Spans are sent in the background, and flush, which is never nil, sends the last of them.
func (s Settings) Start(version string, logger *slog.Logger) (_ []interceptor.ClientInterceptor, flush func(), _ error) {
	if s.endpoint == "" {
		return nil, func() {}, nil
	}
	ctx := context.Background()
	exporter, err := s.exporter(ctx)
	if err != nil {
		return nil, func() {}, err
	}
	// The provider reports a malformed attribute itself, and the others are kept.
	service, _ := resource.New(ctx,
		resource.WithAttributes(semconv.ServiceName("llmretry"), semconv.ServiceVersion(version)),
		resource.WithTelemetrySDK(), resource.WithFromEnv())
	provider := sdktrace.NewTracerProvider(sdktrace.WithResource(service), sdktrace.WithBatcher(loggedExporter{exporter, logger}))
	flush = func() {
		ctx, cancel := context.WithTimeout(ctx, flushTimeout)
		defer cancel()
		if err := provider.Shutdown(ctx); err != nil {
			logger.Warn("Cannot export traces", "error", err)
		}
	}
	tracer, err := opentelemetry.NewTracingInterceptor(opentelemetry.TracerOptions{
		Tracer: provider.Tracer("temporal-sdk-go"), SpanStarter: startDiscreetSpan,
		// The console and the progress display query all the time, and each query would be a trace.
		DisableQueryTracing: true,
		// Another program's bad header must not fail a call.
		AllowInvalidParentSpans: true,
	})
	if err != nil {
		return nil, flush, err
	}
	return []interceptor.ClientInterceptor{tracer}, flush, nil
}

// loggedExporter keeps its errors from OpenTelemetry's global handler, which the embedded server takes over.
type loggedExporter struct {
	sdktrace.SpanExporter
	logger *slog.Logger
}

func (e loggedExporter) ExportSpans(ctx context.Context, spans []sdktrace.ReadOnlySpan) error {
	if err := e.SpanExporter.ExportSpans(ctx, spans); err != nil {
		e.logger.Warn("Cannot export traces", "error", err)
	}
	return nil
}
