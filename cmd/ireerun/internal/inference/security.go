package inference

import (
	"crypto/sha256"
	"crypto/subtle"
	"crypto/tls"
	"io"
	"net/http"
	"os"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference/outcome"
)

const maxToken = 4096

// loadTLS returns nil if neither file is named.
func loadTLS(certFile, keyFile string) (*tls.Config, error) {
	if certFile == "" && keyFile == "" {
		return nil, nil
	}
	if certFile == "" || keyFile == "" {
		return nil, invalidSetting("TLS needs both tls_cert and tls_key")
	}
	pair, err := tls.LoadX509KeyPair(certFile, keyFile)
	if err != nil {
		return nil, invalidSetting("cannot use %s and %s for TLS: %w", certFile, keyFile, err)
	}
	return &tls.Config{Certificates: []tls.Certificate{pair}}, nil
}

// token is the hash of a bearer token, so that a comparison does not give away even its length. Nil lets everyone in.
type token [sha256.Size]byte

func loadToken(path string) (*token, error) {
	if path == "" {
		return nil, nil
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, invalidSetting("token_file: %w", err)
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), maxToken+1))
	if err != nil {
		return nil, invalidSetting("token_file: %w", err)
	}
	text := strings.TrimSpace(string(data))
	if text == "" || len(data) > maxToken || strings.ContainsFunc(text, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return nil, invalidSetting(
			"the token_file %s must hold one word of ASCII, of at most %d bytes; make one with: openssl rand -hex 32",
			path, maxToken)
	}
	return new(token(sha256.Sum256([]byte(text)))), nil
}

func (t *token) check(r *http.Request) error {
	if t == nil {
		return nil
	}
	scheme, text, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return outcome.Unauthenticated.Errorf("this server needs the header Authorization: Bearer TOKEN")
	}
	if given := sha256.Sum256([]byte(strings.TrimSpace(text))); subtle.ConstantTimeCompare(given[:], t[:]) != 1 {
		return outcome.Unauthenticated.Errorf("the bearer token is wrong")
	}
	return nil
}
