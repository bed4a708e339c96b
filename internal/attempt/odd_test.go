package attempt

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nolinger/nolinger/probe"
)

// An oddReply is a scripted reply, with the verdict and the number of requests
// that were recorded for it with net/http set up as the kubelet sets it up.
type oddReply struct {
	Name  string
	Steps []struct {
		Send       string // Latin-1
		Repeat     int
		Gap, Sleep float64 // seconds between bytes, and afterwards
		End        string  // fin, or hold until the client leaves
		Hops       []int   // the first and last redirect hop that the step is for
	}
	Result   probe.Outcome
	Requests int32
}

func oddReplies(t testing.TB) []oddReply {
	data, err := os.ReadFile("testdata/odd-replies.json")
	var replies []oddReply
	if err == nil {
		err = json.Unmarshal(data, &replies)
	}
	if err != nil || len(replies) == 0 {
		t.Fatal("no cases:", err)
	}
	return replies
}

func latin1(text string) (data []byte) {
	for _, r := range text {
		data = append(data, byte(r))
	}
	return data
}

func (c oddReply) play(conn *net.TCPConn, hop int) {
	host, port, _ := net.SplitHostPort(conn.LocalAddr().String())
	fill := strings.NewReplacer("{address}", host, "{port}", port, "{next}", fmt.Sprintf("/?hop=%d", hop+1))
	for _, step := range c.Steps {
		if step.Hops != nil && (hop < step.Hops[0] || hop > step.Hops[1]) {
			continue
		}
		data := bytes.Repeat(latin1(fill.Replace(step.Send)), max(step.Repeat, 1))
		for ; step.Gap > 0 && len(data) > 0; data = data[1:] {
			_, _ = conn.Write(data[:1])
			time.Sleep(time.Duration(step.Gap * float64(time.Second)))
		}
		_, _ = conn.Write(data)
		time.Sleep(time.Duration(step.Sleep * float64(time.Second)))
		if step.End == "hold" {
			_, _ = io.Copy(io.Discard, conn)
		}
		if step.End != "" {
			return
		}
	}
}

func TestOddRepliesGetTheRecordedVerdict(t *testing.T) {
	checker := newChecker(t)
	var cases sync.WaitGroup
	defer cases.Wait()
	for _, c := range oddReplies(t) {
		// An address takes the fast parser, and a URL with a password takes net/http alone.
		for way, path := range map[string]string{"loop": "/", "library": "//user:password@host/"} {
			var requests atomic.Int32
			spec := specFor(probe.HTTP, serve(t, func(conn *net.TCPConn) {
				if request, err := http.ReadRequest(bufio.NewReader(conn)); err == nil {
					requests.Add(1)
					hop, _ := strconv.Atoi(request.URL.Query().Get("hop"))
					c.play(conn, hop)
				}
			}), path)
			spec.Timeout = 4 * time.Second
			cases.Go(func() {
				got := checker.Run(t.Context(), spec)
				if got.Outcome != c.Result || requests.Load() != c.Requests || got.Blame == probe.BlameNode {
					t.Errorf("%s by %s: %+v after %d requests; want %s after %d", c.Name, way, got.Result, requests.Load(), c.Result, c.Requests)
				}
			})
		}
	}
}
