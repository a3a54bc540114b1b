// RUN: ROUNDTRIP

func.func @main(%x: memref<?x4xi8>, %y: memref<?x4xf32, "host">, %zero: f16, %n: index) {
  // CHECK: copy.strided %x to %y {unsigned_source, provider = "staged"} : memref<?x4xi8> to memref<?x4xf32, "host">
  copy.strided %x to %y {unsigned_source, provider = "staged"} : memref<?x4xi8> to memref<?x4xf32, "host">
  // CHECK: copy.strided %zero to %x {traits = {disjoint, small}} : f16 to memref<?x4xi8>
  copy.strided %zero to %x {traits = {disjoint, small}} : f16 to memref<?x4xi8>
  // CHECK: copy.check %x to %y : memref<?x4xi8> to memref<?x4xf32, "host">
  copy.check %x to %y : memref<?x4xi8> to memref<?x4xf32, "host">
  // CHECK: %step = host.stride %x, 1 : memref<?x4xi8>
  %step = host.stride %x, 1 : memref<?x4xi8>
  // CHECK: %view = host.view %x at %n shape(%n) strides(%step) : memref<?x4xi8> to memref<?x2xi8, strided<[4, ?]>>
  %view = host.view %x at %n shape(%n) strides(%step) : memref<?x4xi8> to memref<?x2xi8, strided<[4, ?]>>
  // CHECK: %memory, %first = host.span %y : memref<?x4xf32, "host"> to memref<?xi32, "host">
  %memory, %first = host.span %y : memref<?x4xf32, "host"> to memref<?xi32, "host">
  %spare = host.alloc(%n) : memref<?x4xf32, "host">
  // CHECK: host.pack %y to %spare : memref<?x4xf32, "host"> to memref<?x4xf32, "host">
  host.pack %y to %spare : memref<?x4xf32, "host"> to memref<?x4xf32, "host">
  %near = host.alloc(%n) : memref<?x4xf32>
  // CHECK: host.memcpy %y to %near : memref<?x4xf32, "host"> to memref<?x4xf32>
  host.memcpy %y to %near : memref<?x4xf32, "host"> to memref<?x4xf32>
  func.return
}
