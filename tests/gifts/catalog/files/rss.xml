<?xml version="1.0" encoding="UTF-8"?>
<rss version="2.0" xmlns:g="http://base.google.com/ns/1.0"><channel>
  <title>Shop</title>
  <item>
    <title>Café mug</title>
    <description><![CDATA[<p>Holds a <b>pint</b> &amp; more.</p>]]></description>
    <link>https://shop.example.com/a1</link>
    <g:id>A1</g:id>
    <g:image_link>https://shop.example.com/a1.jpg</g:image_link>
    <g:price>14.50 USD</g:price>
    <g:availability>in stock</g:availability>
    <g:product_type>kitchen &gt; mugs</g:product_type>
    <g:shipping>
      <g:country>US</g:country><g:service>Post: tracked, insured</g:service><g:price>4.00 USD</g:price>
      <g:max_handling_time>1</g:max_handling_time><g:max_transit_time>3</g:max_transit_time>
    </g:shipping>
    <g:shipping>
      <g:country>CA</g:country><g:service>Post: tracked, insured</g:service><g:price>9.00 USD</g:price>
      <g:max_handling_time>1</g:max_handling_time><g:max_transit_time>6</g:max_transit_time>
    </g:shipping>
  </item>
  <item>
    <title>Tent, large</title>
    <description>Sleeps four.</description>
    <link>https://shop.example.com/b1</link>
    <g:id>B1</g:id>
    <g:image_link>https://shop.example.com/b1.jpg</g:image_link>
    <g:price>1299.00 USD</g:price>
    <g:availability>in stock</g:availability>
    <g:product_type>outdoors</g:product_type>
    <g:item_group_id>tent</g:item_group_id>
  </item>
  <item>
    <title>Kite</title>
    <description>Flies.</description>
    <link>https://shop.example.com/c1</link>
    <g:id>C1</g:id>
    <g:image_link>https://shop.example.com/c1.jpg</g:image_link>
    <g:price>20.00 USD</g:price>
    <g:availability>out of stock</g:availability>
    <g:product_type>toys</g:product_type>
  </item>
  <item>
    <title>Tent, small</title>
    <description>Sleeps two.</description>
    <link>https://shop.example.com/b2</link>
    <g:id>B2</g:id>
    <g:image_link>https://shop.example.com/b2.jpg</g:image_link>
    <g:price>1199.00 USD</g:price>
    <g:availability>in stock</g:availability>
    <g:product_type>outdoors</g:product_type>
    <g:item_group_id>tent</g:item_group_id>
    <g:sale_price>1099.95 USD</g:sale_price>
  </item>
</channel></rss>
