package inference_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"

	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference"
	pb "github.com/ireerun/ireerun/cmd/ireerun/internal/inference/inferencepb"
	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference/model"
	"github.com/ireerun/ireerun/config"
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
	use := func(c model.Config) func(*inference.Options) { return func(o *inference.Options) { o.Models[0] = c } }
	twoStates := featureModel("stateful", "add")
	twoStates.Instances = 2
	unnamed := featureModel("values", "x")
	unnamed.Function = ""
	for want, change := range map[string]func(*inference.Options){
		"no model to serve":                  func(o *inference.Options) { o.Models = nil },
		"both http and grpc are off":         func(o *inference.Options) { o.HTTP, o.GRPC = "", "" },
		"choose another address with --grpc": func(o *inference.Options) { o.GRPC = taken },
		"three times max_request_size":       func(o *inference.Options) { o.MaxRequestSize = o.MaxRequestMemory },
		"both tls_cert and tls_key":          func(o *inference.Options) { o.TLSKey = "key" },
		"empty must hold one word":           func(o *inference.Options) { o.TokenFile = writeFile(t, folder+"/empty", []byte("\n")) },
		"two must hold one word":             func(o *inference.Options) { o.TokenFile = writeFile(t, folder+"/two", []byte("secret\nsecret")) },
		"while loading the model absent":     use(caseModel("absent")),
		"no form for input1: buffer":         use(featureModel("values", "into")),
		"cannot have 2 instances":            use(twoStates),
		"set the model's function to one of": use(unnamed),
	} {
		o := options(caseModel("double4"))
		change(&o)
		server, err := inference.Listen(o)
		if err == nil {
			ctx, stop := context.WithCancel(t.Context())
			err = server.Run(ctx, stop)
		}
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAFolderOffersItsIndexOfShardsFirst(t *testing.T) {
	t.Parallel()
	root := t.TempDir()
	for _, name := range []string{"m.vmfb", "config.json", "a-00001.safetensors", "net.safetensors.index.json"} {
		writeFile(t, filepath.Join(root, "m", name), nil)
	}
	settings := must(config.Load(config.Sources{File: writeFile(t, root+"/c.toml", nil)}))(t)
	models := must(inference.Catalog(settings, inference.Flags{Models: []string{filepath.Join(root, "m")}}))(t)
	var got []string
	for _, p := range models[0].Parameters {
		got = append(got, p.Scope+"="+filepath.Base(p.Path))
	}
	want := "=net.safetensors.index.json model=net.safetensors.index.json net=net.safetensors.index.json " +
		"=a-00001.safetensors model=a-00001.safetensors a-00001=a-00001.safetensors"
	if strings.Join(got, " ") != want {
		t.Errorf("got %q", got)
	}
}

func TestCatalog(t *testing.T) {
	t.Parallel()
	root := t.TempDir()
	for _, path := range []string{"m/a.vmfb", "m/._a.vmfb", "m/notes/x.txt", "m/b/module.vmfb", "m/b/net.irpa", "two/x.vmfb", "two/y.vmfb"} {
		writeFile(t, filepath.Join(root, path), nil)
	}
	file := writeFile(t, root+"/c.toml", []byte(`
		serve.model_dir = "m"
		models.a = {function = "step", spare = false, device = "local-sync"}
		models.c = {path = "c.vmfb", instances = 3}`))
	settings := must(config.Load(config.Sources{File: file}))(t)
	var got []string
	for _, c := range must(inference.Catalog(settings, inference.Flags{Models: []string{"d=x.vmfb", "dir/e.vmfb"}, Model: config.Model{Instances: 2}}))(t) {
		line := fmt.Sprintln(c.Name, c.Path, c.Function, c.Runtime.Devices[0].Driver, c.Instances, c.Spare, c.Parameters)
		got = append(got, strings.ReplaceAll(filepath.ToSlash(line), filepath.ToSlash(root), ""))
	}
	want := `a /m/a.vmfb step local-sync 2 false []
b /m/b/module.vmfb  local-task 2 true [{ /m/b/net.irpa} {model /m/b/net.irpa} {net /m/b/net.irpa}]
c /c.vmfb  local-task 3 true []
d x.vmfb  local-task 2 true []
e dir/e.vmfb  local-task 2 true []
`
	if strings.Join(got, "") != want {
		t.Errorf("got\n%s", strings.Join(got, ""))
	}
	for flag, want := range map[string]string{"a=other.vmfb": "different names", `x"y=m.vmfb`: "only letters", "..=m.vmfb": "only letters", root + "/two": "holds 2 .vmfb files"} {
		if _, err := inference.Catalog(settings, inference.Flags{Models: []string{flag}}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("--model=%s: got %v, want %q", flag, err, want)
		}
	}
}
