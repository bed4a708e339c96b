package pressure

import (
	"io"
	"log/slog"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/rest"

	"github.com/nolinger/nolinger/conntrack"
)

// oneNode answers as an API server whose Node has the status of the last patch.
type oneNode struct {
	body    atomic.Pointer[string]
	patches atomic.Int64
}

func (n *oneNode) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.Method == http.MethodPatch {
		patch, err := io.ReadAll(r.Body)
		if err != nil {
			return nil, err
		}
		n.body.Store(new(string(patch)))
		n.patches.Add(1)
	}
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader(*n.body.Load()))}, nil
}

func TestALostConditionIsWrittenAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var node oneNode
		scheme := runtime.NewScheme()
		if err := corev1.AddToScheme(scheme); err != nil {
			t.Fatal(err)
		}
		client, err := rest.RESTClientFor(&rest.Config{Transport: &node, ContentConfig: rest.ContentConfig{
			GroupVersion: &corev1.SchemeGroupVersion, NegotiatedSerializer: serializer.NewCodecFactory(scheme).WithoutConversion(),
		}})
		if err != nil {
			t.Fatal(err)
		}
		r := Reporter{Client: client, Node: "a", Read: func() (none conntrack.Snapshot) { return none }, Logger: slog.New(slog.DiscardHandler)}
		node.body.Store(new("{}"))
		go r.Run(t.Context())
		time.Sleep(time.Hour + time.Second)
		steady := node.patches.Load()
		node.body.Store(new("{}"))
		time.Sleep(refetch)
		if all := node.patches.Load(); steady != 1 || all != 2 {
			t.Errorf("%d writes in a steady hour and %d after the loss, want one each", steady, all-steady)
		}
	})
}
