package inference_test

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"

	pb "github.com/ireerun/ireerun/cmd/ireerun/internal/inference/inferencepb"
	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference/model"
)

func writeFile(t testing.TB, path string, data []byte) string {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, data, 0o600)); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestTLSAndToken(t *testing.T) {
	t.Parallel()
	donor := httptest.NewTLSServer(nil) // It has a certificate for 127.0.0.1, and a client that trusts that.
	donor.Close()
	folder, o := t.TempDir(), options(caseModel("lookup_far"))
	key := must(x509.MarshalPKCS8PrivateKey(donor.TLS.Certificates[0].PrivateKey))(t)
	o.TLSKey = writeFile(t, folder+"/key", pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}))
	o.TLSCert = writeFile(t, folder+"/cert", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: donor.Certificate().Raw}))
	o.TokenFile = writeFile(t, folder+"/token", []byte("\uFEFFsesame \r\n"))
	c := start(t, o)
	c.get("/v2/health/live").expect(400)

	c.url, c.http = "https://"+c.address, donor.Client()
	c.get("/v2/health/live").expect(200)
	c.get("/v2/health/ready").expect(200)
	for _, path := range []string{"/v2", "/metrics", "/v2/models/lookup_far", "/v2/models/lookup_far/ready", "/v2/models/none", "/none"} {
		c.get(path).expect(401, "Authorization: Bearer")
	}
	c.infer("none", lookup(0, 3), "Authorization", "Bearer sesam").expect(401, "wrong")
	c.infer("lookup_far", lookup(0, 3), "Authorization", "bearer sesame").expect(200, "[1,3]")

	roots := x509.NewCertPool()
	roots.AddCert(donor.Certificate())
	secure := must(grpc.NewClient("passthrough:///"+c.rpcTarget, grpc.WithNoProxy(), grpc.WithTransportCredentials(credentials.NewTLS(&tls.Config{RootCAs: roots}))))(t)
	defer secure.Close()
	withToken := metadata.AppendToOutgoingContext(t.Context(), "authorization", "Bearer sesame")
	for method, without := range map[string]codes.Code{
		"ServerLive": codes.OK, "ServerReady": codes.OK, "ServerMetadata": codes.Unauthenticated,
		"ModelReady": codes.Unauthenticated, "ModelMetadata": codes.Unauthenticated, "ModelInfer": codes.Unauthenticated,
	} {
		expectCode(t, secure.Invoke(t.Context(), service+method, lookupRPC(0, 3), &pb.Answer{}), without)
		expectCode(t, secure.Invoke(withToken, service+method, lookupRPC(0, 3), &pb.Answer{}), codes.OK)
	}
}

func TestABadSetupIsExplained(t *testing.T) {
	t.Parallel()
	taken := start(t, options(caseModel("double4"))).address
	folder := t.TempDir()
	use := func(c model.Config) func(*setup) { return func(o *setup) { o.Models[0] = c } }
	unnamed := featureModel("values", "x")
	unnamed.Function = ""
	for want, change := range map[string]func(*setup){
		"no model to serve":                   func(o *setup) { o.Models = nil },
		"both http and grpc are off":          func(o *setup) { o.HTTP, o.GRPC = "", "" },
		"choose another address with --grpc":  func(o *setup) { o.GRPC = taken },
		"three times max_request_size":        func(o *setup) { o.MaxRequestSize = o.MaxRequestMemory },
		"both tls_cert and tls_key":           func(o *setup) { o.TLSKey = "key" },
		"empty must hold one word":            func(o *setup) { o.TokenFile = writeFile(t, folder+"/empty", []byte("\n")) },
		"two must hold one word":              func(o *setup) { o.TokenFile = writeFile(t, folder+"/two", []byte("secret\nsecret")) },
		"while loading the model absent":      use(caseModel("absent")),
		"no form for input1: buffer":          use(featureModel("values", "into")),
		"but there is none; give --model_dir": func(o *setup) { o.ModelControl = true },
		"set the model's function to one of":  use(unnamed),
	} {
		o := options(caseModel("double4"))
		change(o)
		err := failureOf(t, o)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
