package shield

import (
	"testing"

	"github.com/nolinger/nolinger/probe"
)

func TestAModulesTargetIsNoDestination(t *testing.T) {
	list := DestinationsOf([]probe.Spec{
		{Protocol: probe.TCP, Host: "192.0.2.1", Port: 1, Module: "tcp_connect"},
		{Protocol: probe.TCP, Host: "192.0.2.1", Port: 2},
	}, "", "")
	if len(list) != 1 || list[0].Address != "192.0.2.1:2" {
		t.Errorf("got %+v", list)
	}
}
