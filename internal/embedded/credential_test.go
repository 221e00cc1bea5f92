package embedded

import (
	"crypto/tls"
	"io"
	"log"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func foreignTLS(t *testing.T) *tls.Config {
	credential, err := newCredential()
	require.NoError(t, err)
	config, err := mutualTLS(credential)
	require.NoError(t, err)
	return config
}

func TestServerNeedsItsOwnCredential(t *testing.T) {
	shared := join(t, t.TempDir(), Options{})
	addr, _, err := shared.dir.published()
	require.NoError(t, err)
	// A gRPC server sends its settings unasked to a client that it admits.
	greet := func(certificates []tls.Certificate) error {
		config := shared.tls.Clone()
		config.Certificates = certificates
		conn, err := (&tls.Dialer{Config: config}).DialContext(testContext(t), "tcp", addr)
		require.NoError(t, err)
		defer conn.Close()
		_, err = conn.Read(make([]byte, 1))
		return err
	}

	assert.NoError(t, greet(shared.tls.Certificates))
	assert.ErrorContains(t, greet(nil), "certificate required")
	assert.ErrorContains(t, greet(foreignTLS(t).Certificates), "unknown certificate authority")
}

func TestClientRefusesAnotherServerOnThePort(t *testing.T) {
	other := httptest.NewUnstartedServer(nil)
	other.TLS, other.Config.ErrorLog = foreignTLS(t), log.New(io.Discard, "", 0)
	other.StartTLS()
	defer other.Close()
	dir := dataDir(t.TempDir())
	credential, err := newCredential()
	require.NoError(t, err)
	unpublish, err := dir.publish(testContext(t), other.Listener.Addr().String(), credential)
	require.NoError(t, err)
	defer unpublish()

	_, err = dir.dial(testContext(t))
	assert.ErrorAs(t, err, new(*tls.CertificateVerificationError))
}
