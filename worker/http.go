package worker

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/llmretry/llmretry/console"
	"github.com/llmretry/llmretry/internal/peer"
)

// ErrNeedsToken means that Listen is not on loopback, and there is no Token.
var ErrNeedsToken = errors.New("any address but loopback needs a token")

// httpServer serves the console, /metrics and /healthz. It listens from the start, and
// connections queue until the worker polls.
type httpServer struct {
	listener net.Listener
	server   http.Server
	url      string
	hosts    []string
	metrics  *metrics
	down     atomic.Bool
}

func listen(options Options) (*httpServer, error) {
	host, address, err := resolve(options.Listen)
	if err == nil && !address.IP.IsLoopback() && strings.TrimSpace(options.Token) == "" {
		err = ErrNeedsToken
	}
	s := &httpServer{hosts: slices.Clone(options.Hosts)}
	if err == nil {
		s.metrics, err = newMetrics(options.Logger)
	}
	if err == nil {
		s.listener, err = net.Listen("tcp", address.String())
	}
	if err != nil {
		return nil, fmt.Errorf("cannot listen on %s: %w", options.Listen, err)
	}

	s.hosts = append(s.hosts, host)
	if name, err := os.Hostname(); err == nil && !address.IP.IsLoopback() {
		s.hosts = append(s.hosts, name)
	}
	if address.IP == nil || address.IP.IsUnspecified() {
		host = "localhost"
	}
	s.url = "http://" + net.JoinHostPort(host, strconv.Itoa(s.listener.Addr().(*net.TCPAddr).Port))
	return s, nil
}

// resolve looks a name up once, so that the address checked is the one bound.
func resolve(listenOn string) (host string, address *net.TCPAddr, err error) {
	if !strings.Contains(listenOn, ":") {
		listenOn = "127.0.0.1:" + listenOn
	}
	if host, _, err = net.SplitHostPort(listenOn); err != nil {
		return "", nil, err
	}
	address, err = net.ResolveTCPAddr("tcp", listenOn)
	return host, address, err
}

func (s *httpServer) serve(w *Worker, options Options) {
	pages := console.New(console.Options{
		Plugin: w.plugin, Client: w.client, Namespace: options.Temporal.Namespace, DataConverter: options.Temporal.DataConverter,
		WebUI: options.WebUI, Token: options.Token, Hosts: s.hosts, Metrics: s.metrics.page, Logger: options.Logger,
		Share: true, // The guard below is quicker, since it checks each connection only once.
	})
	if strings.TrimSpace(options.Token) == "" && !options.Share {
		pages = peer.Guard(&s.server, pages)
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", s.health)
	mux.Handle("/", pages)
	s.server.Handler = mux
	s.server.ReadTimeout, s.server.IdleTimeout = 30*time.Second, 2*time.Minute
	s.server.ErrorLog = slog.NewLogLogger(options.Logger.Handler(), slog.LevelWarn)
	go func() {
		if err := s.server.Serve(s.listener); !errors.Is(err, http.ErrServerClosed) {
			w.fail(fmt.Errorf("the console stopped: %w", err))
		}
	}()
}

func (s *httpServer) health(w http.ResponseWriter, _ *http.Request) {
	if s.down.Load() {
		http.Error(w, "not polling", http.StatusServiceUnavailable)
		return
	}
	_, _ = io.WriteString(w, "ok\n")
}

func (s *httpServer) close() {
	// A browser's idle, never-used connection would delay Shutdown for five seconds.
	ctx, cancel := context.WithTimeout(context.Background(), 500*time.Millisecond)
	defer cancel()
	_ = s.server.Shutdown(ctx)
	_ = s.server.Close()
	_ = s.listener.Close() // The server closes it only if it was ever served.
}
