package manifest

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/nolinger/nolinger/internal/document"
)

// ProbeFields are the fields of a Kubernetes Probe.
var ProbeFields = []string{
	"httpGet", "tcpSocket", "grpc", "exec", "initialDelaySeconds", "timeoutSeconds", "periodSeconds",
	"successThreshold", "failureThreshold", "terminationGracePeriodSeconds",
}

func decodeProbe(f document.Field) (*corev1.Probe, error) {
	var p corev1.Probe
	return &p, f.Fields(ProbeFields, func(f document.Field) error { return DecodeField(&p, f) })
}

// DecodeField stores one of [ProbeFields] in p.
func DecodeField(p *corev1.Probe, f document.Field) (err error) {
	switch f.Key {
	case "httpGet":
		p.HTTPGet, err = decodeHTTPGet(f)
	case "tcpSocket":
		p.TCPSocket, err = decodeTCPSocket(f)
	case "grpc":
		p.GRPC, err = decodeGRPC(f)
	case "exec":
		p.Exec, err = decodeExec(f)
	case "initialDelaySeconds":
		p.InitialDelaySeconds, err = f.Count()
	case "timeoutSeconds":
		p.TimeoutSeconds, err = f.Count()
	case "periodSeconds":
		p.PeriodSeconds, err = f.Count()
	case "successThreshold":
		p.SuccessThreshold, err = f.Count()
	case "failureThreshold":
		p.FailureThreshold, err = f.Count()
	case "terminationGracePeriodSeconds":
		var seconds int32
		seconds, err = f.Count()
		p.TerminationGracePeriodSeconds = new(int64(seconds))
	}
	return err
}

func decodeHTTPGet(f document.Field) (*corev1.HTTPGetAction, error) {
	var a corev1.HTTPGetAction
	return &a, f.Fields([]string{"path", "port", "host", "scheme", "httpHeaders", "protocol"}, func(f document.Field) (err error) {
		switch f.Key {
		case "path":
			a.Path, err = f.Text()
		case "port":
			a.Port, err = decodePort(f)
		case "host":
			a.Host, err = f.Word()
		case "scheme":
			a.Scheme, err = document.Enum(f, corev1.URISchemeHTTP, corev1.URISchemeHTTPS)
		case "httpHeaders":
			err = f.Items(func(item document.Field) error {
				header, err := decodeHeader(item)
				a.HTTPHeaders = append(a.HTTPHeaders, header)
				return err
			})
		case "protocol":
			a.Protocol = new(corev1.HTTPProtocol)
			*a.Protocol, err = document.Enum(f, corev1.HTTPProtocolHTTP1, corev1.HTTPProtocolHTTP2)
		}
		return err
	})
}

// decodeHeader reads a header given as its name and value fields.
func decodeHeader(f document.Field) (corev1.HTTPHeader, error) {
	var h corev1.HTTPHeader
	err := f.Fields([]string{"name", "value"}, func(f document.Field) (err error) {
		if f.Key == "name" {
			h.Name, err = f.Word()
		} else {
			h.Value, err = f.Text()
		}
		return err
	})
	return h, err
}

func decodeTCPSocket(f document.Field) (*corev1.TCPSocketAction, error) {
	var a corev1.TCPSocketAction
	return &a, f.Fields([]string{"port", "host"}, func(f document.Field) (err error) {
		if f.Key == "port" {
			a.Port, err = decodePort(f)
		} else {
			a.Host, err = f.Word()
		}
		return err
	})
}

func decodeGRPC(f document.Field) (*corev1.GRPCAction, error) {
	var a corev1.GRPCAction
	return &a, f.Fields([]string{"port", "service", "mode"}, func(f document.Field) (err error) {
		switch f.Key {
		case "port":
			a.Port, err = f.Count()
		case "service":
			a.Service = new(string)
			*a.Service, err = f.Text()
		case "mode":
			a.Mode = new(corev1.GRPCProbeMode)
			*a.Mode, err = document.Enum(f, corev1.GRPCProbeModePlaintext, corev1.GRPCProbeModeTLS)
		}
		return err
	})
}

func decodeExec(f document.Field) (*corev1.ExecAction, error) {
	var a corev1.ExecAction
	return &a, f.Fields([]string{"command"}, func(f document.Field) error {
		return f.Items(func(item document.Field) error {
			argument, err := item.Verbatim()
			a.Command = append(a.Command, argument)
			return err
		})
	})
}

func decodePort(f document.Field) (intstr.IntOrString, error) {
	word, err := f.Word()
	if err != nil {
		return intstr.IntOrString{}, err
	}
	if strings.Trim(word, "+-._0123456789") != "" {
		return intstr.FromString(word), nil
	}
	number, err := f.Count()
	return intstr.FromInt32(number), err
}
