package inference_test

import (
	"bufio"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/ireerun/ireerun/cmd/ireerun/internal/inference/inferencepb"
)

// send opens a connection, and writes all of text before it reads anything, as simple clients do.
func (c *client) send(text string) net.Conn {
	c.t.Helper()
	conn := must(net.Dial("tcp", c.address))(c.t)
	c.t.Cleanup(func() { conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(20 * time.Second))
	must(io.WriteString(conn, text))(c.t)
	return conn
}

func (c *client) read(conn net.Conn) reply {
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	return replyOf(c.t, response, err)
}

func header(name string, length int) string {
	return fmt.Sprintf("POST /v2/models/%s/infer HTTP/1.1\r\nHost: test\r\nContent-Length: %d\r\n\r\n", name, length)
}

func TestOversizedRequestsAreRefused(t *testing.T) {
	t.Parallel()
	c := start(t, options(caseModel("double4")))
	blanks := strings.Repeat(" ", 4<<20)
	c.infer("double4", fourFloats+blanks[len(fourFloats):]).expect(200)
	c.infer("double4", fourFloats+blanks[len(fourFloats)-1:]).expect(413, "max_request_size of 4.0 MiB")
	c.read(c.send(header("double4", far))).expect(413)
	c.read(c.send(header("double4", 16<<20) + strings.Repeat(blanks, 4))).expect(413)
	c.do(t.Context(), http.MethodPost, "/v2/models/double4/infer", io.MultiReader(strings.NewReader(blanks+" "))).expect(413)
	c.infer("double4", compressed(gzip.NewWriter, blanks+" "), "Content-Encoding", "gzip").expect(413, "once decompressed")
	c.infer("double4", inputs("FP64 [1900000] ["+strings.Repeat("0,", 1_899_999)+"0]")).expect(413, "max_request_memory")
	longHeader := c.send("GET /v2 HTTP/1.1\r\nPadding: " + strings.Repeat("x", 30<<10))
	if line, err := bufio.NewReader(longHeader).ReadString('\n'); !strings.Contains(line, " 431 ") {
		t.Errorf("a long header: got %q, %v", line, err)
	}
	c.awaitMetric("ireerun_request_memory_bytes", 0)
}

func TestRequestsShareABoundedMemory(t *testing.T) {
	t.Parallel()
	c := start(t, options(caseModel("double4")))
	unfinished := header("double4", 4<<20) + strings.Repeat(" ", 2<<20)
	var held []net.Conn
	for i := range 3 {
		held = append(held, c.send(unfinished))
		c.awaitMetric("ireerun_request_memory_bytes", float64((i+1)*(4<<20+1)))
	}
	c.read(c.send(unfinished)).expect(429, "overloaded", "max_request_memory")
	c.infer("double4", fourFloats).expect(200)
	for _, conn := range held {
		conn.Close()
	}
	c.awaitMetric("ireerun_request_memory_bytes", 0)
}

func TestSlowClientsAreCutOff(t *testing.T) {
	t.Parallel()
	doubling(t, 400*time.Millisecond, func(limit time.Duration) bool {
		o := options(caseModel("oom_result"))
		o.ClientTimeout = limit
		c := start(t, o)

		silent, halfHeader := c.send(""), c.send("POST /v2/models/oom_result/infer HTTP/1.1\r\nHost:")
		silentRPC := must(net.Dial("tcp", c.rpcTarget))(t)
		defer silentRPC.Close()
		_ = silentRPC.SetDeadline(time.Now().Add(20 * time.Second))
		stream, streamErr := c.rpc.NewStream(t.Context(), &grpc.StreamDesc{ClientStreams: true}, service+"ModelInfer")
		request := inputs("INT64 [] [12000000]")
		deaf := c.send(header("oom_result", len(request)) + request)
		dripping := c.send(header("oom_result", 1000))
		go func() {
			for err := error(nil); err == nil; time.Sleep(20 * time.Millisecond) {
				_, err = dripping.Write([]byte(" "))
			}
		}()

		dripped := c.read(dripping)
		if streamErr == nil {
			streamErr = stream.RecvMsg(&pb.Response{})
		}
		firstLine, _ := bufio.NewReader(deaf).ReadString('\n') // The rest is never read.
		// A stall can cut off a connection before its request has been read.
		if dripped.status == 0 || status.Code(streamErr) == codes.Unavailable || !strings.Contains(firstLine, " 200 ") {
			t.Log(dripped.body, streamErr, firstLine)
			return false
		}
		dripped.expect(408, "too slowly", fmt.Sprint("client_timeout of ", limit))
		expectCode(t, streamErr, codes.DeadlineExceeded, "too slowly")
		for i, conn := range []net.Conn{silent, halfHeader, silentRPC} {
			if _, err := io.Copy(io.Discard, conn); errors.Is(err, os.ErrDeadlineExceeded) {
				t.Errorf("connection %d was not closed: %v", i, err)
			}
		}
		c.awaitMetric(`ireerun_requests_total{model="oom_result",protocol="http",outcome="ok"}`, 1)
		c.awaitMetric("ireerun_request_memory_bytes", 0)
		return true
	})
}

const (
	looping   = "vm_loop_forever"
	queuedFor = `ireerun_queue_depth{model="` + looping + `"}`
)

var endlessLoop, shortLoop = inputs("INT32 [] [0]"), inputs("INT32 [] [5]")

// startBlocked returns a server whose only instance is busy until the returned function is called.
func startBlocked(t *testing.T, change func(*setup)) (*client, <-chan reply, context.CancelFunc) {
	o := options(caseModel(looping))
	o.Models[0].Spare = false
	change(o)
	c := start(t, o)
	ctx, unblock := context.WithCancel(t.Context())
	blocker := c.background(ctx, looping, endlessLoop)
	// Of two endless requests one waits. Once the rival has left and none waits, the blocker has the instance.
	rivalCtx, leave := context.WithCancel(t.Context())
	c.background(rivalCtx, looping, endlessLoop)
	c.awaitMetric(queuedFor, 1)
	leave()
	c.awaitMetric(queuedFor, 0)
	return c, blocker, unblock
}

func TestTheQueueIsBounded(t *testing.T) {
	t.Parallel()
	c, _, unblock := startBlocked(t, func(o *setup) { o.QueueDepth = 2 })
	ctx, leave := context.WithCancel(t.Context())
	c.background(ctx, looping, shortLoop)
	patient := c.background(t.Context(), looping, shortLoop)
	c.awaitMetric(queuedFor, 2)
	if c.infer(looping, shortLoop).expect(429, "queue_depth of 2").header.Get("Retry-After") == "" {
		t.Error("Retry-After is missing")
	}
	_, err := c.call(t.Context(), loopRPC(5))
	expectCode(t, err, codes.Unavailable, "overloaded")
	leave()
	c.awaitMetric(queuedFor, 1)
	unblock()
	(<-patient).expect(200, "[10]")
	c.awaitMetric(`ireerun_requests_total{model="vm_loop_forever",protocol="http",outcome="cancelled"}`, 3) // One is startBlocked's rival.
}

func loopRPC(stride int32) *pb.Request {
	return &pb.Request{ModelName: looping, Inputs: []*pb.Tensor{{Name: "input0", Datatype: "INT32", Contents: &pb.Contents{IntContents: []int32{stride}}}}}
}

func TestTheDeadlinesOfClients(t *testing.T) {
	t.Parallel()
	c := start(t, options(caseModel(looping)))
	c.infer(looping, with(`"parameters":{"timeout":50000}`, endlessLoop)).expect(504, "the request's timeout of 50ms")
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	_, err := c.call(ctx, loopRPC(0))
	expectCode(t, err, codes.DeadlineExceeded)
}

func TestTheDeadlineOfTheServer(t *testing.T) {
	t.Parallel()
	doubling(t, 700*time.Millisecond, func(limit time.Duration) bool {
		o := options(caseModel(looping), caseModel(collatz))
		o.RequestTimeout = limit
		o.ClientTimeout = limit / 2 // It must not end a request that has arrived.
		c := start(t, o)
		inKernel := c.background(t.Context(), collatz, endlessKernel)
		_, err := c.call(t.Context(), loopRPC(0))
		kernel := <-inKernel
		timeout := fmt.Sprint("request_timeout of ", limit)
		// A stall can end a request before it has been read, or before its kernel runs.
		if !strings.Contains(fmt.Sprint(err), timeout) || !strings.Contains(kernel.body, "collatz") {
			t.Log(err, kernel.body)
			return false
		}
		expectCode(t, err, codes.DeadlineExceeded)
		kernel.expect(504, "DEADLINE_EXCEEDED", timeout)
		c.awaitMetric(`ireerun_device_restarts_total{model="kernel_loop_forever",device="local-sync"}`, 1)
		sent := time.Now()
		after := c.infer(collatz, shortKernel)
		if after.status != 200 && time.Since(sent) >= o.ClientTimeout {
			return false
		}
		after.expect(200, "[8]")
		return true
	})
}

func TestDrainFinishesWhatWasAdmitted(t *testing.T) {
	t.Parallel()
	c, _, unblock := startBlocked(t, func(*setup) {})
	queued := c.background(t.Context(), looping, shortLoop)
	c.awaitMetric(queuedFor, 1)
	go c.stop()
	eventually(t, "the server is not ready", func() bool { return c.get("/v2/health/ready").status == 503 })
	c.get("/v2/health/live").expect(200)
	c.infer(looping, shortLoop).expect(503, "shutting down")
	unblock()
	(<-queued).expect(200, "[10]")
	c.stop()
	c.get("/v2/health/live").expect(0, "refused")
}

func TestDrainHasALimit(t *testing.T) {
	t.Parallel()
	c, blocker, _ := startBlocked(t, func(o *setup) { o.DrainTimeout = 20 * time.Millisecond })
	c.stop()
	(<-blocker).expect(503, "drain_timeout of 20ms")
}
