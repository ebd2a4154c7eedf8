package source

import "testing"

func TestTwoSourcesAdmitOnlyWhomBothAdmit(t *testing.T) {
	me := privateAccess().UID
	alice, bob := me+1, me+2
	public := Access{UID: bob, GID: 1, Group: true, Others: true}
	staff := Access{UID: alice, GID: 2, Group: true}
	for _, c := range []struct{ a, b, want Access }{
		{public, staff, staff},
		{staff, public, staff},
		{staff, staff, staff},
		{staff, Access{UID: bob, GID: 2, Group: true}, Access{UID: me, GID: 2, Group: true}},
		{staff, Access{UID: alice, GID: 3, Group: true}, Access{UID: alice, GID: 2}},
		{staff, Access{UID: alice, GID: 2}, Access{UID: alice, GID: 2}},
		{Access{UID: alice, GID: 2}, staff, Access{UID: alice, GID: 2}},
	} {
		if got := c.a.and(c.b); got != c.want {
			t.Errorf("%+v and %+v admit %+v, want %+v", c.a, c.b, got, c.want)
		}
	}
}
