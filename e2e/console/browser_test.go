package console_test

import (
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/go-rod/rod"
	"github.com/go-rod/rod/lib/launcher"
	"github.com/go-rod/rod/lib/proto"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var (
	screenshots  = flag.String("screenshots", "", "save screenshots in this `folder`")
	closeBrowser = func() {}
)

// browser is nil where there is no Chromium. It never downloads one.
var browser = sync.OnceValues(func() (*rod.Browser, error) {
	var path string
	for _, name := range []string{"chromium", "chromium-browser", "google-chrome"} {
		if path, _ = exec.LookPath(name); path != "" {
			break
		}
	}
	if path == "" {
		return nil, nil
	}
	chromium := launcher.New().Bin(path).Leakless(false).Headless(true).NoSandbox(os.Geteuid() == 0).
		Set("disable-gpu").Set("disable-quic").Set("no-first-run").Set("disable-sync").
		Set("hide-scrollbars").Set("disable-lcd-text").
		Set("disable-background-networking").Set("disable-component-update").Set("lang", "en-US").
		Set("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost")
	url, err := chromium.Launch()
	if err != nil {
		return nil, err
	}
	b := rod.New().ControlURL(url).NoDefaultDevice()
	closeBrowser = func() {
		if b.Close() != nil {
			chromium.Kill()
		}
		chromium.Cleanup()
	}
	return b, b.Connect()
})

// tab is a page with storage of its own.
type tab struct {
	t    testing.TB
	page *rod.Page
}

func newTab(t testing.TB) *tab {
	t.Helper()
	shared, err := browser()
	require.NoError(t, err)
	if shared == nil {
		t.Skip("this test needs chromium on PATH")
	}
	private, err := shared.Incognito()
	require.NoError(t, err)
	t.Cleanup(func() { _ = private.Close() })
	page, err := private.Page(proto.TargetCreateTarget{})
	require.NoError(t, err)
	b := &tab{t: t, page: page}
	b.resize(1280, 800)
	return b
}

// openConsole fails the test on any script error, and on anything that the page's policy blocks.
func openConsole(t testing.TB, url string) *tab {
	t.Helper()
	b := newTab(t)
	_, err := b.page.EvalOnNewDocument(`window.pageErrors = [];
		for (const type of ["error", "unhandledrejection", "securitypolicyviolation"])
			addEventListener(type, (e) => pageErrors.push(String(e.error?.stack ?? e.reason?.stack ?? e.violatedDirective)));`)
	require.NoError(t, err)
	b.visit(url)
	t.Cleanup(func() { assert.Empty(t, b.eval(`() => pageErrors.join("\n")`)) })
	return b
}

func (b *tab) visit(url string) {
	b.t.Helper()
	require.NoError(b.t, b.page.Timeout(waitLimit).Navigate(url))
}

func (b *tab) resize(width, height int) {
	b.t.Helper()
	require.NoError(b.t, b.page.SetViewport(&proto.EmulationSetDeviceMetricsOverride{Width: width, Height: height, DeviceScaleFactor: 1}))
}

func (b *tab) eval(function string, args ...any) string {
	b.t.Helper()
	result, err := b.page.Timeout(waitLimit).Eval(function, args...)
	require.NoError(b.t, err)
	return result.Value.String()
}

const visibleText = `(selector) => [...document.querySelectorAll(selector)].filter((e) => e.checkVisibility()).map((e) => e.innerText).join("\n")`

// text returns what is visible of the elements that match.
func (b *tab) text(selector string) string { return b.eval(visibleText, selector) }

// see waits for the visible text of the elements that match to match each pattern.
func (b *tab) see(selector string, patterns ...string) {
	b.t.Helper()
	b.await(patterns, visibleText, selector)
}

func (b *tab) await(patterns []string, function string, args ...any) {
	b.t.Helper()
	require.EventuallyWithT(b.t, func(t *assert.CollectT) {
		text, err := b.page.Timeout(waitLimit).Eval(function, args...)
		require.NoError(t, err)
		for _, pattern := range patterns {
			assert.Regexp(t, pattern, text.Value.String())
		}
	}, waitLimit, 50*time.Millisecond)
}

// with acts on an element, and again if the page redrew it meanwhile.
func (b *tab) with(selector string, act func(*rod.Element) error) {
	b.t.Helper()
	require.EventuallyWithT(b.t, func(t *assert.CollectT) {
		element, err := b.page.Timeout(5 * time.Second).Element(selector)
		require.NoError(t, err, selector)
		require.NoError(t, act(element), selector)
	}, waitLimit, 10*time.Millisecond)
}

func (b *tab) click(selector string) {
	b.t.Helper()
	b.with(selector, func(e *rod.Element) error { return e.Click(proto.InputMouseButtonLeft, 1) })
}

// fill replaces the text of the control with this id.
func (b *tab) fill(id, text string) {
	b.t.Helper()
	b.with(byID(id), func(e *rod.Element) error {
		if err := e.SelectAllText(); err != nil {
			return err
		}
		return e.Input(text)
	})
}

func (b *tab) value(id string) string {
	b.t.Helper()
	return b.eval(`(id) => document.getElementById(id).value`, id)
}

func byID(id string) string { return `[id="` + id + `"]` }

func (b *tab) shoot(name string) {
	b.t.Helper()
	if *screenshots == "" {
		return
	}
	b.eval(`() => scrollTo(0, 0)`)
	png, err := b.page.Screenshot(true, nil)
	require.NoError(b.t, err)
	require.NoError(b.t, os.WriteFile(filepath.Join(*screenshots, name+".png"), png, 0o600))
}
