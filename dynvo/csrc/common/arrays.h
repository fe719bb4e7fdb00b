// The arrays that kernels take: plain views of numpy's.
//
// nanobind's own go through DLPack, with several allocations each. A frame passes nearly a thousand.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#define NPY_TARGET_VERSION NPY_2_0_API_VERSION
#include <numpy/ndarraytypes.h>

#include <array>
#include <memory>
#include <stdexcept>
#include <vector>

namespace dynvo {

// A size of -1 in `Shape` allows any. The items lie row by row, and without `kGaps` one after another.
template <class T, bool kGaps, int... Shape> struct ArrayOf {
  static constexpr size_t kAxes = sizeof...(Shape);
  static constexpr int kShape[] = {Shape...};

  T* items = nullptr;
  std::array<size_t, kAxes> sizes{};
  std::array<ptrdiff_t, kGaps * kAxes> strides{};  // in items
  PyObject* owner = nullptr;                       // which lives until the call returns, or as long as its `Owners`

  ArrayOf() = default;
  template <class U, int... Other, class = std::enable_if_t<sizeof...(Other) == kAxes && std::is_convertible_v<U*, T*>>>
  ArrayOf(const ArrayOf<U, kGaps, Other...>& other)
      : items(other.items), sizes(other.sizes), strides(other.strides), owner(other.owner) {}

  bool is_valid() const { return owner; }  // None is not
  T* data() const { return items; }
  size_t shape(size_t axis) const { return sizes[axis]; }

  size_t size() const {
    size_t count = 1;
    for (size_t size : sizes) count *= size;
    return count;
  }

  template <class... I> T& operator()(I... indices) const {
    static_assert(sizeof...(I) == kAxes && !kGaps);
    ptrdiff_t at = 0, axis = 0;
    ((at = at * (kShape[axis] < 0 ? ptrdiff_t(sizes[axis]) : kShape[axis]) + ptrdiff_t(indices), ++axis), ...);
    return items[at];
  }
};

template <class T, int... Shape> using Array = ArrayOf<T, false, Shape...>;
template <int... Shape> using In = Array<const float, Shape...>;
template <int... Shape> using Out = Array<float, Shape...>;

// Calls visit(array) for each that an argument holds.
template <class T, class Visit> void for_each_array(T&, Visit) {}
template <class T, bool kGaps, int... Shape, class Visit>
void for_each_array(ArrayOf<T, kGaps, Shape...>& array, Visit visit) {
  visit(array);
}
template <class T, size_t kSize, class Visit> void for_each_array(std::array<T, kSize>& items, Visit visit) {
  for (T& item : items) for_each_array(item, visit);
}
template <class T, class Visit> void for_each_array(std::vector<T>& items, Visit visit) {
  for (T& item : items) for_each_array(item, visit);
}

// Keeps arrays alive after the call that gave them. The last copy must end in a thread that has the GIL.
using Owners = std::shared_ptr<void>;

template <class... A> Owners owners_of(A&... arguments) {
  const auto owners = std::make_shared<std::vector<nanobind::object>>();
  owners->reserve(sizeof...(A));
  (for_each_array(arguments, [&](auto& array) { owners->push_back(nanobind::borrow(array.owner)); }), ...);
  return owners;
}

inline void require(bool is_valid, const char* what) {
  if (!is_valid) throw std::invalid_argument(what);
}

// The arrays agree in their first `axes` sizes.
template <class A, class... B> void require_alike(size_t axes, const A& first, const B&... others) {
  for (size_t axis = 0; axis < axes; ++axis)
    require(((first.shape(axis) == others.shape(axis)) && ...), "the arrays' shapes differ");
}

// Set when a module loads.
inline PyTypeObject* ndarray_type;
inline void find_numpy() {
  ndarray_type = (PyTypeObject*)nanobind::object(nanobind::module_::import_("numpy").attr("ndarray")).release().ptr();
}

}  // namespace dynvo

template <class T, bool kGaps, int... Shape> struct nanobind::detail::type_caster<dynvo::ArrayOf<T, kGaps, Shape...>> {
  using Array = dynvo::ArrayOf<T, kGaps, Shape...>;
  using Named = type_caster<ndarray<T, nanobind::shape<Shape...>, device::cpu>>;  // for the stubs and error messages
  NB_TYPE_CASTER(Array, Named::Name)

  static constexpr char kKind = std::is_same_v<const T, const bool> ? 'b'
                                : std::is_floating_point_v<T>       ? 'f'
                                : std::is_signed_v<T>               ? 'i'
                                                                    : 'u';

  bool from_python(handle given, uint32_t flags, cleanup_list* cleanup) noexcept {
    if (given.is_none()) return value = {}, flags & cast_flags::accepts_none;
    if (!PyObject_TypeCheck(given.ptr(), dynvo::ndarray_type)) return false;
    auto* array = (PyArrayObject*)given.ptr();
    if (PyArray_NDIM(array) != Array::kAxes) return false;
    for (size_t axis = 0; axis < Array::kAxes; ++axis) {
      value.sizes[axis] = PyArray_DIM(array, axis);
      if (Array::kShape[axis] >= 0 && PyArray_DIM(array, axis) != Array::kShape[axis]) return false;
    }
    const int needed =
        NPY_ARRAY_ALIGNED | (kGaps ? 0 : NPY_ARRAY_C_CONTIGUOUS) | (std::is_const_v<T> ? 0 : NPY_ARRAY_WRITEABLE);
    const PyArray_Descr* type = PyArray_DESCR(array);
    if (type->kind == kKind && type->elsize == sizeof(T) && PyArray_ISNOTSWAPPED(array) &&
        PyArray_CHKFLAGS(array, needed)) {
      given.inc_ref();
    } else {
      if (!(flags & cast_flags::convert)) return false;
      const char name[] = {kKind, '0' + sizeof(T), 0};
      array = (PyArrayObject*)PyObject_CallMethod(given.ptr(), "astype", "ss", name, "C");
      if (!array) return PyErr_Clear(), false;
    }
    cleanup->append(value.owner = (PyObject*)array);
    value.items = (T*)PyArray_DATA(array);
    for (size_t axis = 0; axis < value.strides.size(); ++axis)
      value.strides[axis] = PyArray_STRIDE(array, axis) / ptrdiff_t(sizeof(T));
    return true;
  }
};
