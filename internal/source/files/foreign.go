package files

import (
	"path/filepath"
	"regexp"
	"strings"

	"github.com/nolinger/nolinger/internal/document"
)

// foreign is a kind of file that is not a probe file, and what to do about one.
type foreign struct{ name, next string }

const (
	listThem  = `list what to probe under "probes:" in a file of its own`
	kustomize = "build it first, as in: kustomize build DIRECTORY | nolinger validate -f -"
	render    = "render it first, as in: helm template CHART | nolinger validate -f -"
)

var (
	kustomization = &foreign{"a kustomization", kustomize}
	patch         = &foreign{"a patch", "it is only part of an object, so " + kustomize}
	chart         = &foreign{"part of a Helm chart", render}
	template      = &foreign{"an unrendered template", render}
	compose       = &foreign{"a Compose file", `its healthchecks run inside the containers, so list the published ports under "probes:" in a file of its own`}
	workflow      = &foreign{"a CI workflow", listThem}
	packageFile   = &foreign{"a package or build file", listThem}
	playbook      = &foreign{"an Ansible list", listThem}
	schema        = &foreign{"an API description or schema", listThem}
	rules         = &foreign{"a file of Prometheus rules", listThem}
	scrapeConfig  = &foreign{"Prometheus' configuration", "give the target lists that its file_sd_configs name"}
	modules       = &foreign{"blackbox_exporter's configuration", "give it with --blackbox-modules, and the target lists with -f"}
	// These have no advice: given by name, such a file gets the reader's own error.
	dependencies = &foreign{name: "a directory of dependencies"}
	blank        = &foreign{name: "an empty file"}
	unparsed     = &foreign{name: "a file that cannot be parsed"}
	unknown      = &foreign{name: "other data"}
)

func (k *foreign) String() string { return "this is " + k.name + ", not a probe file; " + k.next }

var (
	packageName = regexp.MustCompile(`^((package(-lock)?|composer|npm-shrinkwrap|[tj]sconfig(\..*)?|deno)\.json|(pnpm-\w+|pubspec)\.yaml)$`)
	composeName = regexp.MustCompile(`^(docker-)?compose\b`)
	valuesName  = regexp.MustCompile(`(^|[-._])values([-._].*)?\.ya?ml\b`)
)

func baseName(path string) string { return strings.ToLower(filepath.Base(path)) }

// byName tells a kind by a name that its tool prescribes, or gives nil.
func byName(path string) *foreign {
	switch name := baseName(path); {
	case strings.HasPrefix(name, "kustomization."):
		return kustomization
	case name == "chart.yaml", valuesName.MatchString(name):
		return chart
	case composeName.MatchString(name):
		return compose
	case packageName.MatchString(name):
		return packageFile
	}
	return nil
}

// byShape tells a kind by the fields of a document, or gives nil.
func byShape(doc *document.Node) *foreign {
	item := firstItem(doc)
	switch {
	case isKustomization(doc):
		return kustomization
	case item.Has("op") && item.Has("path"):
		return patch
	case anyValueHas(doc.Get("services"), "image", "build", "healthcheck", "extends"):
		return compose
	case doc.Has("jobs") && hasAny(doc, "on", "workflows"), hasAny(doc, "stages", "pipelines"), doc.Get("runs").Has("using"):
		return workflow
	case doc.Has("apiVersion") && doc.Has("name") && doc.Has("version"):
		return chart
	case hasAny(doc, "openapi", "swagger", "$schema", "definitions"), doc.Get("kind").Word() == "CustomResourceDefinition":
		return schema
	case hasAny(doc, "devDependencies", "lockfileVersion", "compilerOptions"):
		return packageFile
	case firstItem(doc.Get("groups")).Has("rules"):
		return rules
	case doc.Has("scrape_configs"):
		return scrapeConfig
	case anyValueHas(doc.Get("modules"), "prober"):
		return modules
	case hasAny(item, "hosts", "import_playbook", "include_tasks", "become", "when", "register"), hasPrefixedKey(item, "ansible."):
		return playbook
	}
	return nil
}

func isKustomization(doc *document.Node) bool {
	return strings.HasPrefix(doc.Get("apiVersion").Word(), "kustomize.config.k8s.io/") ||
		!doc.Has("apiVersion") && hasAny(doc, "patchesStrategicMerge", "patchesJson6902", "configMapGenerator", "namePrefix")
}
