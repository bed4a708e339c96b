package testlab

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
)

const kubeconfigFormat = `apiVersion: v1
kind: Config
current-context: lab
contexts: [{name: lab, context: {cluster: lab, user: lab}}]
clusters: [{name: lab, cluster: {server: "https://%s", certificate-authority: %q}}]
users: [{name: lab, user: %s}]
`

// Kubectl runs kubectl as the administrator with the given input, and returns
// its output. A later --kubeconfig among args runs it as someone else.
func (c *ControlPlane) Kubectl(t testing.TB, input string, args ...string) string {
	t.Helper()
	common := []string{"--kubeconfig", c.Kubeconfig, "--cache-dir", c.stem("kubectl-cache")}
	return c.where.runWithInput(t, input, c.KubectlPath, append(common, args...)...)
}

// UserKubeconfig returns the path of a configuration for a user, such as
// "system:node:a" in the group "system:nodes".
func (c *ControlPlane) UserKubeconfig(t testing.TB, user string, groups ...string) string {
	t.Helper()
	return c.certificateKubeconfig(t, c.ca.Issue(t, filepath.Join(t.TempDir(), "user"), user, groups...))
}

// ServiceAccountKubeconfig returns the path of a configuration with a new token
// of an account that exists. Flags go to "kubectl create token".
func (c *ControlPlane) ServiceAccountKubeconfig(t testing.TB, namespace, account string, flags ...string) string {
	t.Helper()
	token := c.Kubectl(t, "", append([]string{"create", "token", "--namespace", namespace, account}, flags...)...)
	return c.writeKubeconfig(t, fmt.Sprintf("{token: %q}", strings.TrimSpace(token)))
}

func (c *ControlPlane) certificateKubeconfig(t testing.TB, user KeyPair) string {
	t.Helper()
	return c.writeKubeconfig(t, fmt.Sprintf("{client-certificate: %q, client-key: %q}", user.CertFile, user.KeyFile))
}

func (c *ControlPlane) writeKubeconfig(t testing.TB, credentials string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "kubeconfig")
	writePrivate(t, path, fmt.Appendf(nil, kubeconfigFormat, c.APIAddress, c.ca.CertFile, credentials))
	return path
}
