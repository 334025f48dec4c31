package api

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"

	"tollgate/payments"
)

func TestTheReferenceHasEveryRouteAndNoOther(t *testing.T) {
	reference, err := openapi3.NewLoader().LoadFromFile("../../docs/openapi.yaml")
	if err == nil {
		err = reference.Validate(t.Context())
	}
	if err != nil {
		t.Fatal(err)
	}
	line := func(method, path, scope string, needsUser bool, parameters []string) string {
		return fmt.Sprintln(method, path, scope, needsUser, slices.Sorted(slices.Values(parameters)))
	}
	var served, documented []string
	for _, r := range publicRoutes {
		served = append(served, line(r.method, r.path, r.scope, r.needsUser, strings.Fields(r.parameters)))
	}
	for path, item := range reference.Paths.Map() {
		for method, operation := range item.Operations() {
			var parameters []string
			for _, parameter := range operation.Parameters {
				if parameter.Value.In == "query" {
					parameters = append(parameters, parameter.Value.Name)
				}
			}
			scope, _ := operation.Extensions["x-scope"].(string)
			documented = append(documented, line(method, path, scope, operation.Extensions["x-needs-user"] == true, parameters))
		}
	}
	slices.Sort(served)
	if slices.Sort(documented); !slices.Equal(served, documented) {
		t.Errorf("served:\n%v\ndocumented:\n%v", served, documented)
	}
	if types := reference.Components.Schemas["EventType"].Value.Enum; fmt.Sprint(types) != fmt.Sprint(payments.EventTypes) {
		t.Errorf("the documented events are %v, want %v", types, payments.EventTypes)
	}
}
