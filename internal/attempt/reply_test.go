package attempt

import (
	"bufio"
	"bytes"
	"io"
	"net/http"
	"syscall"
	"testing"
	"testing/iotest"

	"github.com/nolinger/nolinger/probe"
	"github.com/nolinger/nolinger/socket"
)

// libraryVerdict is what net/http makes of data followed by the error end.
func libraryVerdict(data []byte, end error) probe.Outcome {
	response, err := http.ReadResponse(bufio.NewReader(io.MultiReader(bytes.NewReader(data), iotest.ErrReader(end))), nil)
	if err != nil {
		return probe.Failure
	}
	defer response.Body.Close()
	if _, err := io.ReadAll(io.LimitReader(response.Body, 10240)); err != nil {
		return probe.Unknown
	}
	if response.StatusCode/100 == 2 {
		return probe.Success
	}
	return probe.Failure
}

// fastVerdict feeds the parser as a loop would, piece bytes at a time.
func fastVerdict(data []byte, piece int, end error) (outcome probe.Outcome, decided bool) {
	var parsed reply
	for read := 0; read < len(data); {
		read = min(read+piece, len(data))
		switch parsed = parseReply(data[:read]); parsed.step {
		case socket.HandOver:
			return "", false
		case socket.Finish:
			return judgeReply(parsed, nil, socket.Report{Connected: true}).Outcome, true
		case socket.ReadMore:
		}
	}
	return judgeReply(parsed, nil, socket.Report{Connected: true, Err: end}).Outcome, true
}

var usualReplies = []string{
	"HTTP/1.1 200 OK\r\nServer: nginx\r\nContent-Length: 2\r\nConnection: close\r\n\r\nok",
	"HTTP/1.1 200 \r\ntransfer-encoding: Chunked\r\n\r\nA\r\n0123456789\r\n1\r\n!\r\n0\r\n\r\n",
	"HTTP/1.1 204 No Content\r\n\r\n",
	"HTTP/1.0 503 Service Unavailable\r\nContent-Length:\t0 \r\n\r\n",
}

func TestUsualRepliesStayOnTheLoop(t *testing.T) {
	for _, text := range usualReplies {
		data := []byte(text)
		if allocations := testing.AllocsPerRun(10, func() {
			if parseReply(data).step != socket.Finish {
				t.Fatalf("%q was not decided", text)
			}
		}); allocations > 0 {
			t.Errorf("%q took %v allocations", text, allocations)
		}
	}
}

func FuzzReplyAgreesWithNetHTTP(f *testing.F) {
	for _, text := range usualReplies {
		f.Add([]byte(text), uint8(0))
	}
	for _, c := range oddReplies(f) {
		var data []byte
		for _, step := range c.Steps {
			data = append(data, bytes.Repeat(latin1(step.Send), max(step.Repeat, 1))...)
		}
		f.Add(data[:min(len(data), 12000)], uint8(200))
	}
	f.Fuzz(func(t *testing.T, data []byte, piece uint8) {
		for _, end := range []error{io.EOF, syscall.ECONNRESET, syscall.ETIMEDOUT} {
			got, decided := fastVerdict(data, int(piece)+1+len(data)/64, end)
			if want := libraryVerdict(data, end); decided && got != want {
				t.Fatalf("%q, then %v: got %s, but net/http gives %s", data, end, got, want)
			}
		}
	})
}
