// RUN: vmesh-run %s --entry '<b>' --explain-html %t.html
// RUN: FileCheck %s --input-file %t.html --implicit-check-not='<i>' --implicit-check-not='<script'
// RUN: not vmesh-run %s --entry '<b>' --explain-html %t.missing/page.html 2>&1 \
// RUN:   | FileCheck %s --check-prefix=PATH

// PATH: error: cannot write {{.*}}page.html

// The user's names stay text.
// CHECK: <h1>@&lt;b&gt;</h1>
// CHECK: Runs on 4 rank(s): &lt;i&gt; = 4
// CHECK: <title>Memory over a call</title>
// CHECK: <h2>Placements</h2>

// The shards hold 2, 2, 1 and 0 of the 5 rows, which are drawn 160 high.
// CHECK: <rect {{.*}} y='0.00' {{.*}} height='64.00' {{.*}}rank 0
// CHECK: <rect {{.*}} y='64.00' {{.*}} height='64.00' {{.*}}rank 1
// CHECK: <rect {{.*}} y='128.00' {{.*}} height='32.00' {{.*}}rank 2
// CHECK-NOT: rank 3
// CHECK: <b>Argument 0</b>
// CHECK: <rect {{.*}} height='160.00' {{.*}}ranks 0, 1, 2, 3
// CHECK: <td>all_gather</td><td>&lt;i&gt;</td><td>2x3xf32, 24 B</td>

!split = !vmesh.tensor<5x3xf32, @mesh, [shard(0)]>
!whole = !vmesh.tensor<5x3xf32, @mesh, [replicate]>

vmesh.mesh @mesh <"<i>" = 4>

func.func @"<b>"(%x: !split) -> !whole {
  %y = vmesh.redistribute %x : (!split) -> !whole
  return %y : !whole
}
