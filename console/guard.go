package console

import (
	"crypto/sha256"
	"crypto/subtle"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/llmretry/llmretry/internal/peer"
)

const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"

var sameOrigin http.CrossOriginProtection

func setSafeHeaders(h http.Header) {
	h.Set("Content-Security-Policy", contentPolicy)
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("Cross-Origin-Resource-Policy", "same-origin")
	h.Set("Referrer-Policy", "same-origin")
	h.Set("Cache-Control", "no-store")
}

// admit returns why a request is refused, or nil. The page itself contains no
// data, so a link from elsewhere may open it, and it is what asks for the token.
func (c *console) admit(r *http.Request, isAPI bool) error {
	switch {
	case !c.knowsHost(r.Host):
		return refuse(http.StatusForbidden, "host", "the console does not answer to the name %.100q; add it to the console's hosts", r.Host)
	case !c.openToOthers() && !fromLoopback(r):
		return refuse(http.StatusForbidden, "remote", "without a token, the console answers only to this machine")
	case !isAPI:
		return nil
	case crossSite(r):
		return refuse(http.StatusForbidden, "cross_site", "cross-site requests are refused")
	case !c.openToOthers() && !c.Share && peer.CheckRequest(r) != nil:
		return refuse(http.StatusForbidden, "user", "without a token or the option Share, the console answers only to its own user")
	case c.Token != "" && !hasToken(r, c.Token):
		return refuse(http.StatusUnauthorized, "token", `send the console's token, as "Authorization: Bearer TOKEN"`)
	default:
		return nil
	}
}

func (c *console) openToOthers() bool { return c.Token != "" || c.BehindAuth }

// knowsHost stops another site's page from getting in by pointing its own name
// at this machine. That cannot be done with a bare address.
func (c *console) knowsHost(host string) bool {
	name := hostname(host)
	if strings.EqualFold(name, "localhost") {
		return true
	}
	if address, err := netip.ParseAddr(name); err == nil && (address.IsLoopback() || c.openToOthers()) {
		return true
	}
	return name != "" && slices.ContainsFunc(c.Hosts, func(known string) bool { return strings.EqualFold(hostname(known), name) })
}

func hostname(host string) string {
	return strings.TrimSuffix((&url.URL{Host: host}).Hostname(), ".")
}

func fromLoopback(r *http.Request) bool {
	client, err := netip.ParseAddrPort(r.RemoteAddr)
	return err == nil && client.Addr().IsLoopback()
}

// crossSite judges a read like a write, since reading the calls starts the poller.
func crossSite(r *http.Request) bool {
	asWrite := *r
	asWrite.Method = http.MethodPost
	return sameOrigin.Check(&asWrite) != nil
}

// hasToken compares hashes, so that its timing does not tell the length either.
func hasToken(r *http.Request, token string) bool {
	scheme, given, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	a, b := sha256.Sum256([]byte(strings.TrimSpace(given))), sha256.Sum256([]byte(strings.TrimSpace(token)))
	return subtle.ConstantTimeCompare(a[:], b[:]) == 1 && strings.EqualFold(scheme, "Bearer") && strings.TrimSpace(given) != ""
}
