package embedded

import (
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"time"

	"github.com/labstack/echo/v4"
	"github.com/labstack/echo/v4/middleware"
	"github.com/temporalio/ui-server/v2/server/config"
	"github.com/temporalio/ui-server/v2/server/route"
	"github.com/temporalio/ui-server/v2/ui"

	"github.com/llmretry/llmretry/internal/peer"
)

// UI is a running Temporal Web UI.
type UI struct {
	url    string
	server *http.Server
}

// StartUI serves the Web UI for the server at serverAddr on a loopback port, a
// free one if port is zero. It admits only the connections that pass [peer.Check].
func StartUI(serverAddr string, port int) (*UI, error) { return serveUI(serverAddr, port, false) }

// StartUI serves the Web UI to the same users as the relay.
func (r *Relay) StartUI(port int) (*UI, error) { return serveUI(r.addr, port, r.share) }

func serveUI(serverAddr string, port int, share bool) (*UI, error) {
	listener, err := net.Listen("tcp", loopbackAddr(port))
	if err != nil {
		return nil, fmt.Errorf("start the Web UI: %w", err)
	}
	routes, err := uiRoutes(serverAddr)
	if err != nil {
		_ = listener.Close()
		return nil, fmt.Errorf("start the Web UI: %w", err)
	}
	server := &http.Server{
		Handler:           localHostsOnly(http.NewCrossOriginProtection().Handler(routes)),
		ReadHeaderTimeout: 10 * time.Second,
		ErrorLog:          slog.NewLogLogger(slog.DiscardHandler, slog.LevelError),
	}
	if !share {
		server.Handler = peer.Guard(server, server.Handler)
	}
	go func() { _ = server.Serve(listener) }() // returns at Close
	return &UI{url: "http://" + listener.Addr().String(), server: server}, nil
}

// URL returns the address to open in a browser, without a trailing slash.
func (u *UI) URL() string { return u.url }

// Close stops the Web UI.
func (u *UI) Close() error { return u.server.Close() }

// uiRoutes assembles the UI from its parts, because the UI's own server exits the
// process if its port is taken and has no hook for checking the Host header.
func uiRoutes(serverAddr string) (http.Handler, error) {
	settings, err := config.NewConfigProviderWithRefresh(&config.Config{
		TemporalGRPCAddress:  serverAddr,
		EnableUI:             true,
		DefaultNamespace:     namespace,
		DisableNewsFetch:     true,
		BatchActionsDisabled: true, // they need Temporal's worker service
	})
	if err != nil {
		return nil, err
	}
	assets, err := ui.Assets()
	if err != nil {
		return nil, err
	}
	if assets, err = fs.Sub(assets, "local"); err != nil {
		return nil, err
	}
	router := echo.New()
	router.Logger.SetOutput(io.Discard)
	router.Use(middleware.Recover(), middleware.Secure())
	route.SetRenderRoute(router, "/")
	if err := route.SetAPIRoutes(router, settings, nil); err != nil {
		return nil, err
	}
	return router, route.SetUIRoutes(router, "", assets, settings)
}

// localHostsOnly prevents DNS rebinding, in which a web page reads histories by
// pointing its own domain at the loopback address.
func localHostsOnly(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		host := (&url.URL{Host: r.Host}).Hostname()
		ip, _ := netip.ParseAddr(host) // a name gives the zero address
		if !ip.IsLoopback() && !strings.EqualFold(host, "localhost") {
			http.Error(w, "open the Web UI as localhost or "+loopback, http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	})
}
