package testlab

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"
)

// One process, so that a signal to it reaches all of nginx.
const nginxConfig = `daemon off;
master_process off;
pid nginx.pid;
error_log stderr;
events { worker_connections 8192; }
http {
	access_log off;
	client_body_temp_path tmp;
	proxy_temp_path tmp;
	fastcgi_temp_path tmp;
	uwsgi_temp_path tmp;
	scgi_temp_path tmp;
	server {
		listen %s backlog=4096;
		location / { return 200 "ok\n"; }
		location /fail { return 503; }
	}
}
`

// Nginx starts nginx on a port of every address of the namespace, and waits until
// it listens, without connecting. It answers 503 under /fail and 200 elsewhere.
func (n *Namespace) Nginx(t testing.TB, port int) *Process {
	t.Helper()
	listen := strconv.Itoa(port)
	if _, err := os.Stat("/proc/sys/net/ipv6"); err == nil {
		listen = "[::]:" + listen + " ipv6only=off"
	}
	dir := t.TempDir()
	config := filepath.Join(dir, "nginx.conf")
	if err := os.WriteFile(config, fmt.Appendf(nil, nginxConfig, listen), 0o600); err != nil {
		t.Fatal(err)
	}
	nginx := n.Start(t, exec.Command(NeedProgram(t, "nginx"), "-p", dir, "-e", "stderr", "-c", config))
	n.AwaitListener(t, nginx, port)
	return nginx
}

// AwaitListener waits until a TCP port is listened on, and fails at once if the
// server that should do so exits.
func (n *Namespace) AwaitListener(t testing.TB, server *Process, port int) {
	t.Helper()
	Eventually(t, fmt.Sprintf("a listener on port %d", port), func() bool {
		if server.Exited() {
			t.Fatalf("%v exited:\n%s", server.cmd, server.Stderr())
		}
		return len(n.Sockets(t, "state", "listening", "sport", "=", ":"+strconv.Itoa(port))) > 0
	})
}
