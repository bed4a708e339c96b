package testlab

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"
)

// Authority is a certificate authority for a test.
type Authority struct {
	// KeyPair holds the authority's own certificate.
	KeyPair
	cert *x509.Certificate
	key  *ecdsa.PrivateKey
}

// KeyPair names the PEM files of a certificate and its key.
type KeyPair struct{ CertFile, KeyFile string }

// NewAuthority writes a new authority to stem.crt and stem.key.
func NewAuthority(t testing.TB, stem string) *Authority {
	t.Helper()
	return signCertificate(t, stem, nil, &x509.Certificate{
		Subject: pkix.Name{CommonName: filepath.Base(filepath.Dir(stem)) + " authority"},
		IsCA:    true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	})
}

// Issue writes stem.crt and stem.key, good for a client and for a server of
// that name or at 127.0.0.1. To Kubernetes, name and groups are the user's.
func (a *Authority) Issue(t testing.TB, stem, name string, groups ...string) KeyPair {
	t.Helper()
	return signCertificate(t, stem, a, &x509.Certificate{
		Subject:  pkix.Name{CommonName: name, Organization: groups},
		DNSNames: []string{name}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}).KeyPair
}

// signCertificate makes a certificate that signs itself if there is no parent.
func signCertificate(t testing.TB, stem string, parent *Authority, template *x509.Certificate) *Authority {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	if parent == nil {
		parent = &Authority{cert: template, key: key}
	}
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(24*time.Hour)
	certDER, err := x509.CreateCertificate(rand.Reader, template, parent.cert, key.Public(), parent.key)
	if err != nil {
		t.Fatal(err)
	}
	cert, err := x509.ParseCertificate(certDER)
	if err != nil {
		t.Fatal(err)
	}
	keyDER, err := x509.MarshalECPrivateKey(key)
	if err != nil {
		t.Fatal(err)
	}
	files := KeyPair{stem + ".crt", stem + ".key"}
	writePrivate(t, files.CertFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER}))
	writePrivate(t, files.KeyFile, pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: keyDER}))
	return &Authority{files, cert, key}
}

func writePrivate(t testing.TB, path string, data []byte) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, data, 0o600); err != nil {
		t.Fatal(err)
	}
}
