<?xml version="1.0" encoding="UTF-8"?>
<feed xmlns="http://www.w3.org/2005/Atom" xmlns:g="http://base.google.com/ns/1.0">
  <title>Shop</title>
  <entry>
    <id>tag:shop.example.com,2026:A1</id>
    <title>Café mug</title>
    <summary><![CDATA[<p>Holds a <b>pint</b> &amp; more.</p>]]></summary>
    <link rel="self" href="https://shop.example.com/feed/A1"/>
    <link href="https://shop.example.com/a1"/>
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
  </entry>
  <entry>
    <id>tag:shop.example.com,2026:B1</id>
    <title>Tent, large</title>
    <summary>Sleeps four.</summary>
    <link rel="self" href="https://shop.example.com/feed/B1"/>
    <link href="https://shop.example.com/b1"/>
    <g:id>B1</g:id>
    <g:image_link>https://shop.example.com/b1.jpg</g:image_link>
    <g:price>1299.00 USD</g:price>
    <g:availability>in stock</g:availability>
    <g:product_type>outdoors</g:product_type>
    <g:item_group_id>tent</g:item_group_id>
  </entry>
  <entry>
    <id>tag:shop.example.com,2026:C1</id>
    <title>Kite</title>
    <summary>Flies.</summary>
    <link rel="self" href="https://shop.example.com/feed/C1"/>
    <link href="https://shop.example.com/c1"/>
    <g:id>C1</g:id>
    <g:image_link>https://shop.example.com/c1.jpg</g:image_link>
    <g:price>20.00 USD</g:price>
    <g:availability>out of stock</g:availability>
    <g:product_type>toys</g:product_type>
  </entry>
  <entry>
    <id>tag:shop.example.com,2026:B2</id>
    <title>Tent, small</title>
    <summary>Sleeps two.</summary>
    <link rel="self" href="https://shop.example.com/feed/B2"/>
    <link href="https://shop.example.com/b2"/>
    <g:id>B2</g:id>
    <g:image_link>https://shop.example.com/b2.jpg</g:image_link>
    <g:price>1199.00 USD</g:price>
    <g:availability>in stock</g:availability>
    <g:product_type>outdoors</g:product_type>
    <g:item_group_id>tent</g:item_group_id>
    <g:sale_price>1099.95 USD</g:sale_price>
  </entry>
</feed>
