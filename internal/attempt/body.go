package attempt

import (
	"bytes"
	"compress/flate"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/nolinger/nolinger/probe"
)

// A whole body is held only to be matched: up to smallBody by any attempt, and up to maxMatched by a few at a time.
const (
	smallBody  = 256 << 10
	maxMatched = 16 << 20
)

// largeBodies has a token for each attempt that holds more than smallBody.
var largeBodies = make(chan struct{}, 4)

var errNoRoom = errors.New("the body was not checked, as other probes' large bodies left no room for it in time")

// A bodyFault is why a body that did not break off still fails.
type bodyFault string

func (f bodyFault) Error() string { return string(f) }

// readWhole reads all of a body, and keeps it if there is a pattern to match.
func (f *fetched) readWhole(ctx context.Context, response *http.Response, expect *probe.Expect) error {
	keep := expect.Body != "" || len(expect.Bodies)+len(expect.NotBodies) > 0
	if f.unfollowed && response.ContentLength != 0 {
		// blackbox_exporter cannot read it, and fails only if it has to.
		if keep || expect.Encoding == "gzip" {
			return bodyFault("the body of a redirect that is not followed is not checked")
		}
		return nil
	} else if f.unfollowed && expect.Encoding == "deflate" && !keep {
		return nil
	}
	raw := &watchedReader{Reader: response.Body}
	body, err := decode(raw, expect.Encoding)
	if err == nil {
		err = f.consume(ctx, body, expect.BodyLimit, keep)
	}
	if _, known := errors.AsType[bodyFault](err); err == nil || known || errors.Is(err, errNoRoom) {
		return err
	} else if raw.broke != nil {
		return raw.broke
	}
	return bodyFault("the body is not valid " + expect.Encoding)
}

func decode(body io.Reader, encoding string) (io.Reader, error) {
	switch encoding {
	case "gzip":
		return gzip.NewReader(body)
	case "deflate":
		return flate.NewReader(body), nil
	}
	return body, nil
}

func (f *fetched) consume(ctx context.Context, body io.Reader, limit int64, keep bool) (err error) {
	if limit > 0 {
		body = http.MaxBytesReader(nil, io.NopCloser(body), limit)
	}
	if keep {
		err = f.keep(ctx, body)
	} else {
		_, err = io.Copy(io.Discard, body)
	}
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		return bodyFault(fmt.Sprintf("the body is longer than the limit of %d bytes", limit))
	}
	return err
}

func (f *fetched) keep(ctx context.Context, body io.Reader) (err error) {
	if f.body, err = io.ReadAll(io.LimitReader(body, smallBody)); err != nil || len(f.body) < smallBody {
		return err
	}
	select {
	case largeBodies <- struct{}{}:
		f.isLarge = true
	case <-ctx.Done():
		return errNoRoom
	}
	f.body, err = io.ReadAll(io.LimitReader(io.MultiReader(bytes.NewReader(f.body), body), maxMatched+1))
	if err == nil && len(f.body) > maxMatched {
		return bodyFault(fmt.Sprintf("the body is longer than the %d MiB that can be matched", maxMatched>>20))
	}
	return err
}

// release makes room for another large body.
func (f *fetched) release() {
	if f.isLarge {
		f.body, f.isLarge = nil, false
		<-largeBodies
	}
}

// watchedReader tells the connection's errors from a decoder's.
type watchedReader struct {
	io.Reader
	broke error
}

func (r *watchedReader) Read(into []byte) (int, error) {
	n, err := r.Reader.Read(into)
	if err != nil && err != io.EOF {
		r.broke = err
	}
	return n, err
}
