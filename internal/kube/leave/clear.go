package leave

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/nolinger/nolinger/internal/kube/pressure"
)

const removal = `{"status":{"conditions":[{"type":"` + pressure.ConditionType + `","$patch":"delete"}]}}`

// ClearNodes takes nolinger's condition off every Node, and counts those that had it.
// It goes on past a node that it cannot change, and returns the first such error.
func ClearNodes(ctx context.Context, client *rest.RESTClient) (cleared int, first error) {
	ours := func(c corev1.NodeCondition) bool { return c.Type == pressure.ConditionType }
	for next := ""; ; {
		var page corev1.NodeList
		if err := client.Get().Resource("nodes").Param("limit", "100").Param("continue", next).Timeout(requestTimeout).Do(ctx).Into(&page); err != nil {
			return cleared, fmt.Errorf("list the nodes: %w", err)
		}
		for i := range page.Items {
			node := &page.Items[i]
			if !slices.ContainsFunc(node.Status.Conditions, ours) {
				continue
			}
			err := client.Patch(types.StrategicMergePatchType).Resource("nodes").Name(node.Name).SubResource("status").
				Body([]byte(removal)).Timeout(requestTimeout).Do(ctx).Error()
			if err == nil {
				cleared++
			} else if first == nil && !apierrors.IsNotFound(err) {
				first = fmt.Errorf("node %s: %w", node.Name, err)
			}
		}
		if next = page.Continue; next == "" {
			return cleared, first
		}
	}
}
