package main

import "testing"

func TestPlanNoticesACellThatLeftTheConfigWithItsPartitions(t *testing.T) {
	t.Parallel()
	east, west := newMember("east", ""), newMember("west", "")
	e := newEstate(t, nil, east, west)
	e.writeConfig("short.yaml", east)
	contains(t, execute(t, 1, e.dir, nil, self, "cells", "plan", "--config", "short.yaml"), "belongs to no cell in this config")
}
