package probe

import "testing"

func TestTargetIsWhatIsAskedForAndNamesHoldNoSecret(t *testing.T) {
	for _, c := range []struct{ path, target, name string }{
		{"ready", "/ready", "/ready"},
		{"http://u:secret@localhost:8080/health", "/health", "/health"},
		{"https://localhost", "/", "/"},
		{"//a/b", "/b", "/b"},
		{"/a//b:c#secret", "/a//b:c", "/a//b:c"},
		{"/users/@me", "/users/@me", "/users/@me"},
		{"/health?token=secret", "/health?token=secret", "/health?***"},
		{"/%zz?secret", "/%zz?secret", "/%zz?***"},
		{"/secret@b:80/?secret", "/***@b:80/?secret", "/***@b:80/?***"},
		{"/sec?ret@b/", "/***@b/", "/***"},
	} {
		spec := Spec{Protocol: HTTP, Host: "a", Port: 1, Path: c.path}.WithDefaults()
		if spec.Target() != "http://a:1"+c.target || spec.Name != "http://a:1"+c.name {
			t.Errorf("%q: target %s, name %s", c.path, spec.Target(), spec.Name)
		}
	}
	spec := Spec{Protocol: Exec, Command: []string{"curl", "http://u:sec/ret@a/x?secret", "-f"}}.WithDefaults()
	if spec.Name != "exec:curl http://***@a/x?*** -f" {
		t.Errorf("a command is named %s", spec.Name)
	}
}
