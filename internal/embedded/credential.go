package embedded

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net"
	"time"

	"go.temporal.io/server/common/rpc/encryption"
)

// newCredential returns a self-signed certificate and its key, as PEM. A server
// and its clients all present it, and trust nothing else.
//
// TLS is used because Temporal's services listen only on TCP, and it is the only
// portable way to authenticate connections to all of them.
func newCredential() ([]byte, error) {
	public, private, err := ed25519.GenerateKey(rand.Reader)
	if err != nil {
		return nil, err
	}
	// The certificate is always valid, so a change of the clock cannot break a running
	// server.
	template := &x509.Certificate{
		NotBefore:   time.Unix(0, 0),
		NotAfter:    time.Date(9999, time.December, 31, 0, 0, 0, 0, time.UTC),
		IPAddresses: []net.IP{net.ParseIP(loopback)},
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	if err != nil {
		return nil, err
	}
	key, err := x509.MarshalPKCS8PrivateKey(private)
	if err != nil {
		return nil, err
	}
	return append(
		pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...,
	), nil
}

// mutualTLS returns the configuration for either end of a connection.
func mutualTLS(credential []byte) (*tls.Config, error) {
	certificate, err := tls.X509KeyPair(credential, credential)
	if err != nil {
		return nil, err
	}
	trusted := x509.NewCertPool()
	trusted.AppendCertsFromPEM(credential)
	return &tls.Config{
		Certificates: []tls.Certificate{certificate},
		RootCAs:      trusted,
		ClientCAs:    trusted,
		ClientAuth:   tls.RequireAndVerifyClientCert,
		MinVersion:   tls.VersionTLS13,
		NextProtos:   []string{"h2"}, // gRPC insists on it
	}, nil
}

// tlsProvider gives all of Temporal's services one configuration. Nil is no TLS.
type tlsProvider struct{ config *tls.Config }

func (p tlsProvider) GetInternodeServerConfig() (*tls.Config, error) { return p.config, nil }
func (p tlsProvider) GetInternodeClientConfig() (*tls.Config, error) { return p.config, nil }
func (p tlsProvider) GetFrontendServerConfig() (*tls.Config, error)  { return p.config, nil }
func (p tlsProvider) GetFrontendClientConfig() (*tls.Config, error)  { return p.config, nil }

func (p tlsProvider) GetRemoteClusterClientConfig(string) (*tls.Config, error) { return p.config, nil }

func (tlsProvider) GetExpiringCerts(time.Duration) (expiring, expired encryption.CertExpirationMap, err error) {
	return nil, nil, nil
}
